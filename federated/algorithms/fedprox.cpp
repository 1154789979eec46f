// FedProx (Li et al., 2020): FedAvg, with clients held near the global model G by a term in their
// loss:
//
//     loss = f_k(w) + (mu / 2) |w - G|^2

#include <fedengine/federated/algorithms/fedavg.hpp>

namespace fedengine::federated {
namespace {

class FedProx final : public Algorithm {
 public:
  explicit FedProx(const AlgorithmOptions& options)
      : mu_(static_cast<float>(options.at("fedprox-mu"))) {}

  void run(Round& round, Model& global) const override {
    LocalTraining training = round.training();
    if (mu_ > 0) training.proximal = {global.weights, Tensor::full({1}, mu_, round.device())};
    global.weights = federated_average(round, global, training);
  }

  Exchange exchange() const override { return Exchange::update; }

 private:
  float mu_;
};

}  // namespace

AlgorithmEntry fedprox() {
  return {"fedprox",
          "FedProx",
          {{"fedprox-mu", "Strength of the proximal term", 0.01, 0, 1e6}},
          make<FedProx>};
}

}  // namespace fedengine::federated
