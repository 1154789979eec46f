#include <fedengine/tests/cuda/host_build.hpp>
#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::cuda_host {

using namespace federated;
using namespace federated::testing;

TEST_CASE("autoencoders and belief networks train from recorded steps as they do on the CPU") {
  const char* model =
      GENERATE("sparse-autoencoder:7:3", "rbm:7", "dbn:7:5", "stacked-autoencoder:7:5");
  CAPTURE(model);
  const Task task =
      make_task(nn::make_architecture(model, {12}, 4, {.gibbs_steps = 2}), {12}, 4, ragged_sizes());
  Settings settings = quick_settings("fedavg");
  settings.rounds = settings.pretrain_epochs = 2;
  const Counters before = counters();
  const Outcome got = run_all(settings, task, Device(make_backend({Precision::fp32}, {})));
  CHECK((counters() - before).replays > 0);
  const Outcome wanted = run_all(settings, task);
  CHECK(distance(got.weights, wanted.weights) < 1e-5);
  CHECK_THAT(*got.metrics.back().test_loss, WithinRel(*wanted.metrics.back().test_loss, 1e-5));
}

}  // namespace fedengine::cuda_host
