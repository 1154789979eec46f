#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {

/// What the server has once a round's clients have trained. The tensors are on the host, under
/// PyTorch's names.
struct Reports {
  Index round = 0;
  std::vector<Index> clients;         ///< Those that reported, in ascending order.
  std::vector<Index> sizes;           ///< Each one's training samples.
  std::vector<NamedTensors> weights;  ///< Each one's model, as it was sent.
  NamedTensors global;                ///< A copy of the model that they started from.
  Layout layout;                      ///< The tensors' order, and which are statistics.
};

/// Gives the next global model. An exception ends the experiment. Among ranks, only the
/// leader's is called.
using ServerRule = std::function<NamedTensors(const Reports& reports)>;

/// FedAvg's clients, with `rule` in the place of their mean, for an Experiment. A round throws
/// InputError if the rule's tensors do not fit the model, or are not finite.
std::unique_ptr<Algorithm> with_server_rule(ServerRule rule);

}  // namespace fedengine::federated
