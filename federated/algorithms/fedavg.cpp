// FedAvg (McMahan et al., 2017). Each client trains from the global model G, and the server takes
// the mean of the results w_k, weighted by the clients' shares p_k of the round's samples:
//
//     G = sum_k p_k w_k

#include <fedengine/federated/algorithms/fedavg.hpp>

namespace fedengine::federated {

Tensor federated_average(Round& round, const Model& global, const LocalTraining& training) {
  Aggregate models(round, global, round.settings().weighting);
  round.for_each_cohort(global.widths, [&](Cohort& cohort) {
    cohort.receive(global.weights);
    cohort.train(training);
    cohort.send(cohort.weights(), models);
  });
  return models.result();
}

namespace {

class FedAvg final : public Algorithm {
 public:
  void run(Round& round, Model& global) const override {
    global.weights = federated_average(round, global, round.training());
  }

  Exchange exchange() const override { return Exchange::update; }
};

}  // namespace

AlgorithmEntry fedavg() { return {"fedavg", "FedAvg", {}, make<FedAvg>}; }

}  // namespace fedengine::federated
