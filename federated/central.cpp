#include <fedengine/federated/central.hpp>
#include <fedengine/federated/nbn_training.hpp>
#include <fedengine/optim/nbn.hpp>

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
  std::unique_ptr<Algorithm> algorithm = std::make_unique<Central>();
  if (settings.optimizer.name == optim::nbn_name) {
    algorithm = nbn_training();
    settings.batch_size = optim::Patterns::block;  // For the pass that measures the training loss.
  }
  datasets::Partition partition = undivided(data);
  return std::make_unique<Experiment>(
      settings, Task{std::move(data), std::move(partition), std::move(architecture)}, device,
      std::move(algorithm));
}

}  // namespace fedengine::federated
