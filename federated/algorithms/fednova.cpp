// FedNova (Wang et al., 2020). Under FedAvg a client that takes more steps moves further, and so
// counts for more than its share p_k. Here each move is divided by b_k, the total weight of the
// gradients in it, which is the number of steps if there is no momentum:
//
//     G += (sum_k p_k b_k) sum_k p_k (w_k - G) / b_k

#include <cmath>

#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {
namespace {

// How far `steps` steps would go along a constant gradient of 1, at a rate of 1.
double total_weight(Index steps, const optim::Recipe& optimizer) {
  const auto t = static_cast<double>(steps);
  const double r = optimizer.reads("momentum") ? optimizer.momentum : 0;
  const double b = r == 1 ? t * (t + 1) / 2 : (t - r * (1 - std::pow(r, t)) / (1 - r)) / (1 - r);
  return optimizer.nesterov && optimizer.reads("nesterov") ? t + r * b : b;
}

class FedNova final : public Algorithm {
 public:
  void run(Round& round, Model& global) const override {
    const LocalTraining training = round.training();
    const bool robust = round.settings().aggregate != Aggregation::mean;  // So sizes do not count.
    const Weighting weighting = robust ? Weighting::uniform : round.settings().weighting;
    const auto b = [&](Index k) {
      return total_weight(round.steps(k, training), training.optimizer);
    };
    double mean_b = 0;
    for (const Index k : round.participants()) mean_b += round.share(k, weighting) * b(k);

    Aggregate models(round, global, weighting);
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      cohort.receive(global.weights);
      cohort.train(training);
      // Each model goes on along its move, or back, until it is mean_b / b_k times as long.
      const Tensor stretch = cohort.per_client([&](Index k) { return mean_b / b(k) - 1; });
      const Tensor further = (cohort.weights() - global.weights) * stretch.reshape({-1, 1});
      global.layout.clear_statistics(further);
      cohort.send(cohort.weights() + further, models);
      round.count_upload(cohort.size());  // Each b_k.
    });
    global.weights = models.result();
  }

  Names notices(const Settings& settings, const Task& /*task*/) const override {
    if (settings.optimizer.name == "sgd") return {};
    return {
        "FedNova's weights presume SGD, and only count another optimizer's steps as if it were"};
  }

  Exchange exchange() const override { return Exchange::stateful; }
};

}  // namespace

AlgorithmEntry fednova() { return {"fednova", "FedNova", {}, make<FedNova>}; }

}  // namespace fedengine::federated
