// MOON (Li, He and Song, 2021): FedAvg, with a loss that draws a sample's representation z toward
// the global model's and away from that of the client's own previous model:
//
//     loss = cross-entropy + mu * mean ln(1 + exp((cos(z, z_previous) - cos(z, z_global)) / tau))
//
// z is what the last layer reads. A client with no previous model has no such term.

#include <algorithm>

#include <fedengine/engine/ops.hpp>
#include <fedengine/engine/ops/rows.hpp>
#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {
namespace {

class Moon final : public Algorithm {
 public:
  explicit Moon(const AlgorithmOptions& options)
      : mu_(options.at("moon-mu")), tau_(static_cast<float>(options.at("moon-tau"))) {}

  void run(Round& round, Model& global) const override {
    const auto mu_of = [&](Index client) {
      return round.client_state().find(client, "previous").defined() ? mu_ : 0;
    };

    Mean mean;
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      LocalTraining training = round.training();
      if (std::ranges::any_of(cohort.clients(), [&](Index k) { return mu_of(k) != 0; })) {
        // The two reference models are frozen, so their representations are computed just once.
        const Tensor previous = representations(cohort, cohort.recall("previous"));
        const Tensor current = representations(cohort, global.weights);
        const Tensor mu = cohort.per_client(mu_of);
        training.penalty = [=, this](const Batch& batch, const Tensor& z) {
          const Tensor away = cosine_similarity(z, gather_rows(previous, batch.positions));
          const Tensor toward = cosine_similarity(z, gather_rows(current, batch.positions));
          return mu.narrow(0, 0, batch.clients) *
                 batch_mean(softplus((away - toward) / tau_), batch.rows);
        };
      }
      cohort.receive(global.weights);
      cohort.train(training);
      cohort.remember("previous", cohort.weights());
      cohort.send(cohort.weights(), mean, round.settings().weighting);
    });
    global.weights = mean.result();
  }

 private:
  static Tensor representations(Cohort& cohort, const Tensor& weights) {
    cohort.weights().copy_from(weights);
    return cohort.features();
  }

  double mu_;
  float tau_;
};

}  // namespace

AlgorithmEntry moon() {
  return {"moon",
          "MOON",
          {{"moon-mu", "Weight of the contrastive loss", 1, 0, 1e6},
           {"moon-tau", "Temperature of the contrastive loss", 0.5, 1e-6, 1e6}},
          [](const AlgorithmOptions& options) { return std::make_unique<Moon>(options); }};
}

}  // namespace fedengine::federated
