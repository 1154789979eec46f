// FedPer (Arivazhagan et al., 2019). Each client keeps its own head, and trains it together with
// the shared body.

#include <fedengine/federated/algorithms/partly_shared.hpp>

namespace fedengine::federated {
namespace {

class FedPer final : public PartlyShared {
 public:
  explicit FedPer(const AlgorithmOptions& options)
      : layers_(static_cast<Index>(options.at("fedper-layers"))) {}

  std::optional<Names> personal_tensors(nn::Network& network, const Tensor& sample) const override {
    return last_layers(network, sample, layers_);
  }

 private:
  Index layers_;
};

}  // namespace

AlgorithmEntry fedper() {
  return {
      "fedper",
      "FedPer",
      {{"fedper-layers", "Last layers that each client keeps", 1, 0, 1e6, Option::Kind::integer}},
      make<FedPer>};
}

}  // namespace fedengine::federated
