#pragma once

#include <memory>

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {

/// Central training by NBN (optim/nbn.hpp), one iteration to a round, for networks of dense layers.
/// It minimises the squared distance of the logits from +1 for a sample's class and -1 for the
/// others. The metrics are cross-entropies, as for any optimiser. It always computes on the host.
std::unique_ptr<Algorithm> nbn_training();

}  // namespace fedengine::federated
