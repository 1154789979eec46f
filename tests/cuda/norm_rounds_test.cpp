#include <fedengine/tests/cuda/host_build.hpp>
#include <fedengine/tests/federated/norm_tasks.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::cuda_host {
namespace {

using namespace federated;
using namespace federated::testing;

TEST_CASE("rounds of a residual network agree between the CPU and the host build") {
  Settings settings = quick_settings(GENERATE("fedavg", "feddyn", "moon"));
  settings.rounds = 2;
  const bool fedavg = settings.algorithm == "fedavg";
  const Index groups = settings.algorithm == "feddyn" ? 2 : 0;
  // Under FedAvg nine clients are active in the second step, and its recording is ten wide. The
  // spare one must keep its statistics.
  const Task task =
      residual_task(groups, fedavg ? std::vector<Index>{9, 8, 8, 7, 7, 7, 5, 5, 5, 3, 1}
                                   : std::vector<Index>{9, 3, 1});
  CAPTURE(settings.algorithm);

  const Counters before = counters();
  const Outcome got = run_all(settings, task, Device(make_backend({Precision::fp32})));
  CHECK((counters() - before).replays > 0);
  const Outcome wanted = run_all(settings, task);
  CHECK(distance(got.weights, wanted.weights) < 1e-5);
  CHECK_THAT(*got.metrics.back().test_loss, WithinAbs(*wanted.metrics.back().test_loss, 1e-5));
}

}  // namespace
}  // namespace fedengine::cuda_host
