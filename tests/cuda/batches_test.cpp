// Augmented images and shortened texts in recorded steps, on the host build.

#include <fedengine/tests/cuda/host_build.hpp>
#include <fedengine/tests/federated/text_task.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::cuda_host {
namespace {

using namespace federated;
using namespace federated::testing;

TEST_CASE("crops and lengths of text follow the batch from replay to replay") {
  Settings settings = quick_settings("moon");
  settings.rounds = settings.epochs = 2;
  settings.batch_size = 2;
  settings.augment = GENERATE(true, false);
  const Task task = settings.augment ? conv_task({6, 3}) : text_task(60, {6, 3}, 4);
  const Counters before = counters();
  const Outcome got = run_all(settings, task, Device(make_backend({Precision::fp32}, {})));
  CHECK((counters() - before).replays > 0);
  CHECK(distance(got.weights, run_all(settings, task).weights) < 1e-5);
}

TEST_CASE("texts of many lengths share a few recordings, so a warm round allocates nothing") {
  Settings settings = quick_settings("fedavg");
  settings.rounds = settings.eval_every = 100;
  settings.batch_size = 1;
  Experiment experiment(settings, text_task(48, {6, 6}, 1), Device(make_backend({}, {})));
  for (int round = 0; round <= 2; ++round) experiment.next();
  const Counters before = counters();
  for (int round = 3; round <= 4; ++round) experiment.next();
  CHECK((counters() - before).replays == 12);
  CHECK((counters() - before).allocations == 0);
}

}  // namespace
}  // namespace fedengine::cuda_host
