// FedRep (Collins et al., 2021). Each client keeps its own head. It first fits that to the shared
// body as it was received, and only then trains the body, under the new head.

#include <fedengine/federated/algorithms/partly_shared.hpp>

namespace fedengine::federated {
namespace {

class FedRep final : public PartlyShared {
 public:
  explicit FedRep(const AlgorithmOptions& options)
      : head_epochs_(static_cast<Index>(options.at("fedrep-head-epochs"))) {}

  std::optional<Names> personal_tensors(nn::Network& network, const Tensor& sample) const override {
    return last_layers(network, sample, 1);
  }

 private:
  void train(const Round& round, Cohort& cohort) const override {
    const PersonalParts& parts = *round.federation().personal();
    LocalTraining head = round.training();
    head.epochs = head_epochs_;
    head.steps = 0;
    head.frozen = parts.shared_names();
    head.stage = 1;
    if (head_epochs_ > 0) cohort.train(head);

    LocalTraining body = round.training();
    body.frozen = parts.names();
    if (!parts.shared_names().empty()) cohort.train(body);
  }

  Index head_epochs_;
};

}  // namespace

AlgorithmEntry fedrep() {
  return {"fedrep",
          "FedRep",
          {{"fedrep-head-epochs", "Epochs of the head, before the body has its own", 5, 0, 1e6,
            Option::Kind::integer}},
          make<FedRep>};
}

}  // namespace fedengine::federated
