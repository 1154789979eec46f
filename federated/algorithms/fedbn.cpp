// FedBN (Li et al., 2021). Each client keeps its own BatchNorm layers, their statistics as well as
// their scales and shifts, to absorb how its inputs differ. The rest is FedAvg.

#include <fedengine/federated/algorithms/partly_shared.hpp>

namespace fedengine::federated {
namespace {

class FedBn final : public PartlyShared {
 public:
  std::optional<Names> personal_tensors(nn::Network& network,
                                        const Tensor& /*sample*/) const override {
    return normalisation_tensors(network.parameters().layout());
  }

  Names notices(const Settings& /*settings*/, const Task& task) const override {
    const Layout layout = initial_model(task.architecture, task.architecture.widths).layout;
    if (layout.has_statistics()) return {};
    return {"This model has no BatchNorm, so FedBN is FedAvg"};
  }
};

}  // namespace

AlgorithmEntry fedbn() { return {"fedbn", "FedBN", {}, make<FedBn>}; }

}  // namespace fedengine::federated
