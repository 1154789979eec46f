#include <fedengine/federated/central.hpp>

namespace fedengine::federated {
namespace {

class Central final : public Algorithm {
 public:
  void run(Round& round, Model& model) const override {
    round.for_each_cohort(model.widths, [&](Cohort& alone) {
      LocalTraining training = round.training();
      training.optimizer_state = &round.server_state();
      alone.weights().copy_from(model.weights);
      alone.train(training);
      model.weights = alone.weights().clone();
    });
  }

  bool communicates() const override { return false; }
};

}  // namespace

datasets::Partition undivided(const datasets::Dataset& data) {
  datasets::Partition partition{.test = data.test_samples()};
  partition.add_client(data.train_samples());
  return partition;
}

std::unique_ptr<Experiment> central_training(Settings settings, datasets::Dataset data,
                                             nn::Architecture architecture, Device device) {
  settings.epochs = 1;
  datasets::Partition partition = undivided(data);
  return std::make_unique<Experiment>(
      std::move(settings), Task{std::move(data), std::move(partition), std::move(architecture)},
      device, std::make_unique<Central>());
}

}  // namespace fedengine::federated
