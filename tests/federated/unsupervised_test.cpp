#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::federated::testing {
namespace {

// So narrow a range makes most inputs 0 or 1, as binary units want them.
Task tied_task(const std::string& model, Index inputs = 12) {
  const nn::ModelOptions options{.low = -0.2F, .high = 0.2F, .sparsity = 0.2, .gibbs_steps = 2};
  return make_task(nn::make_architecture(model, {inputs}, 4, options), {inputs}, 4, ragged_sizes());
}

TEST_CASE("autoencoders and belief networks train the same in a cohort as alone") {
  const std::string model =
      GENERATE("autoencoder:7:3", "denoising-autoencoder:7", "sparse-autoencoder:7", "rbm:7",
               "dbn:7:5", "stacked-autoencoder:7:5");
  Settings settings = quick_settings(GENERATE("fedavg", "feddyn", "moon"));
  CAPTURE(model, settings.algorithm);
  settings.pretrain_epochs = 2;
  settings.cohort_width = 1;
  const Outcome alone = run_all(settings, tied_task(model));
  settings.cohort_width = 3;
  const Outcome together = run_all(settings, tied_task(model));

  CHECK(distance(alone.weights, together.weights) < 1e-5);
  const RoundMetrics& last = alone.metrics.back();
  CHECK_THAT(together.metrics.back().train_loss.value(), WithinRel(last.train_loss.value(), 1e-5));
  CHECK(last.test_accuracy.has_value() ==
        (model.starts_with("dbn") || model.starts_with("stacked")));
}

TEST_CASE("autoencoders and belief networks give the same bytes on any number of threads") {
  const std::string model =
      GENERATE("sparse-autoencoder:150", "rbm:150", "dbn:150:9", "stacked-autoencoder:150:9");
  Settings settings = quick_settings("fedavg");
  settings.pretrain_epochs = 1;
  settings.batch_size = 16;
  const Outcome one = run_all(settings, tied_task(model, 700));
  settings.threads = 3;
  const Outcome three = run_all(settings, tied_task(model, 700));
  CHECK(distance(one.weights, three.weights) == 0);
  CHECK(one.metrics.back().test_loss == three.metrics.back().test_loss);
}

TEST_CASE("pretrained classifiers learn, and sooner than without their pretraining") {
  const Task task = tied_task(GENERATE("dbn:20:20", "stacked-autoencoder:20:20"), 40);
  CAPTURE(task.architecture.name);
  Settings settings = quick_settings("fedavg");
  settings.rounds = 20;
  settings.lr = 0.2;
  settings.pretrain_epochs = 60;
  const RoundMetrics with = run_all(settings, task).metrics.back();
  settings.pretrain_epochs = 0;
  const RoundMetrics without = run_all(settings, task).metrics.back();
  CHECK(with.test_accuracy.value() > 0.95);
  CHECK(with.test_loss.value() < without.test_loss.value());
}

TEST_CASE("pretraining moves every hidden layer, and not the classifier") {
  const Task task = tied_task(GENERATE("dbn:7:5", "stacked-autoencoder:7:5"));
  Settings settings = quick_settings("fedavg");
  settings.rounds = 0;
  const NamedTensors after = run_all(settings, task).weights;
  settings.pretrain_epochs = 0;
  for (const auto& [name, before] : run_all(settings, task).weights) {
    const double moved = distance(before, after.at(name));
    // A mean has 40 fractional bits.
    CHECK((name.starts_with("fc1") ? moved < 0x1p-36 : moved > 1e-3));
  }
}

}  // namespace
}  // namespace fedengine::federated::testing
