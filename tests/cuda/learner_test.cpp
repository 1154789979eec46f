#include <fedengine/federated/api/learner.hpp>
#include <fedengine/tests/cuda/host_build.hpp>
#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::cuda_host {
namespace {

using federated::Learner;
using federated::Samples;

TEST_CASE("a learner agrees with the CPU's as its samples change under recorded steps") {
  const federated::Task task = federated::testing::conv_task();
  const auto trained_on = [&](Device device) {
    Learner learner(task.architecture, {"", task.data.sample_shape, 4}, {device, 1});
    std::vector<Samples> parts;
    for (const auto [x, y] : task.data.batches(20))
      parts.push_back(learner.samples({x.to_vector(), x.shape()}, y.to_vector<std::int32_t>()));
    for (const int part : {0, 0, 1, 2, 0}) {
      learner.train(parts.at(part), {.batch_size = 8,
                                     .optimizer = {.momentum = 0.5F},
                                     .lr = 0.05,
                                     .proximal = 0.1,
                                     .keep_optimizer = true});
    }
    NamedTensors results = learner.weights();
    results["logits"] = learner.logits(parts[1]);
    results["loss"] = Tensor::full({1}, static_cast<float>(learner.evaluate(parts[2]).loss));
    learner.set_weights(learner.weights());
    learner.set_weight("conv1.weight", results.at("conv1.weight"));
    results["again"] = learner.logits(parts[1]);
    return results;
  };
  const Counters before = counters();
  const NamedTensors got = trained_on(Device(make_backend({Precision::fp32})));
  CHECK((counters() - before).replays > 0);
  CHECK(federated::testing::distance(got, trained_on(Device::cpu())) < 1e-5);
}

}  // namespace
}  // namespace fedengine::cuda_host
