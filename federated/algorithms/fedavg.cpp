// FedAvg (McMahan et al., 2017). Each client trains from the global model G, and the server takes
// the mean of the results w_k, weighted by the clients' shares p_k of the round's samples:
//
//     G = sum_k p_k w_k

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {
namespace {

class FedAvg final : public Algorithm {
 public:
  void run(Round& round, Model& global) const override {
    Mean mean;
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      cohort.receive(global.weights);
      cohort.train(round.training());
      cohort.send(cohort.weights(), mean, round.settings().weighting);
    });
    global.weights = mean.result();
  }
};

}  // namespace

AlgorithmEntry fedavg() {
  return {
      "fedavg", "FedAvg", {}, [](const AlgorithmOptions&) { return std::make_unique<FedAvg>(); }};
}

}  // namespace fedengine::federated
