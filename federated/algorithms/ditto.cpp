// Ditto (Li et al., 2021): FedAvg, beside which each client trains a whole model v_k of its own.
// That starts as the initial model, and is drawn toward the global one G as it was received:
//
//     loss = f_k(v_k) + (lambda / 2) |v_k - G|^2

#include <fedengine/federated/algorithms/fedavg.hpp>

namespace fedengine::federated {
namespace {

class Ditto final : public Algorithm {
 public:
  explicit Ditto(const AlgorithmOptions& options)
      : lambda_(static_cast<float>(options.at("ditto-lambda"))),
        epochs_(static_cast<Index>(options.at("ditto-epochs"))) {}

  void run(Round& round, Model& global) const override {
    LocalTraining own = round.training();
    own.epochs = epochs_;
    own.steps = 0;
    if (lambda_ > 0) own.proximal = {global.weights, Tensor::full({1}, lambda_, round.device())};
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      cohort.recall_personal();
      cohort.train(own);
      cohort.remember_personal();
    });
    global.weights = federated_average(round, global, round.training());
  }

  std::optional<Names> personal_tensors(nn::Network& network,
                                        const Tensor& /*sample*/) const override {
    return all_tensors(network.parameters().layout());
  }

  // Nothing of v_k is ever sent.
  Exchange exchange() const override { return Exchange::update; }

 private:
  float lambda_;
  Index epochs_;
};

}  // namespace

AlgorithmEntry ditto() {
  return {"ditto",
          "Ditto",
          {{"ditto-lambda", "Pull of the global model on a client's own", 0.1, 0, 1e6},
           {"ditto-epochs", "Epochs of a client's own model in a round", 1, 1, 1e6,
            Option::Kind::integer}},
          make<Ditto>};
}

}  // namespace fedengine::federated
