#pragma once

#include <vector>

#include <fedengine/engine/random.hpp>

namespace fedengine::federated {

/// `count` distinct clients of `population`, each set being equally likely, in ascending order. The
/// cost follows the count and not the population.
std::vector<Index> sample_clients(Index population, Index count, Random random);

}  // namespace fedengine::federated
