#pragma once

#include <vector>

#include <fedengine/engine/random.hpp>

namespace fedengine::federated {

/// `count` distinct clients of `population`, each set being equally likely, in ascending order. The
/// cost follows the count and not the population.
std::vector<Index> sample_clients(Index population, Index count, Random random);

/// Each client of `population` on its own with this `probability`, likewise in order and at a cost
/// that follows their number.
std::vector<Index> sample_independently(Index population, double probability, Random random);

}  // namespace fedengine::federated
