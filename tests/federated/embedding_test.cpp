// Experiments inside another program.

#include <barrier>
#include <future>

#include <fedengine/engine/ops.hpp>
#include <fedengine/federated/api/run.hpp>
#include <fedengine/optim/registry.hpp>
#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/tensors.hpp>

namespace fedengine::federated::testing {
namespace {

TEST_CASE("An experiment that its callback stops can go on to the same end") {
  const Settings settings = quick_settings("feddyn");
  Experiment experiment(settings, conv_task());
  std::vector<Index> seen;
  const auto until_one = [&](const RoundMetrics& round) {
    seen.push_back(round.round);
    return round.round != 1;
  };
  CHECK(run(experiment, until_one).size() == 2);
  CHECK_FALSE(experiment.done());
  CHECK(run(experiment, until_one).size() == 4);
  CHECK(seen == std::vector<Index>{0, 1, 2, 3});
  CHECK(distance(experiment.weights(), run_all(settings, conv_task()).weights) == 0);
}

TEST_CASE("Experiments at once in one process end as they do alone") {
  const Task task = conv_task({30, 41, 25, 38}, 0.25F);  // They share its tensors.
  std::vector<Settings> all;
  for (const char* algorithm : {"moon", "fedma", "scaffold"}) {
    Settings& settings = all.emplace_back(quick_settings(algorithm));
    settings.seed = all.size();
    settings.threads = static_cast<int>(all.size());
  }
  std::barrier together(std::ssize(all));
  std::vector<std::future<NamedTensors>> results;
  results.reserve(all.size());
  for (const Settings& settings : all) {
    results.push_back(std::async(std::launch::async, [&] {
      // Every round starts together, and one that throws leaves nobody waiting.
      const std::shared_ptr<void> leave(nullptr, [&](void*) { together.arrive_and_drop(); });
      Experiment experiment(settings, task);
      run(experiment, [&](const RoundMetrics&) {
        together.arrive_and_wait();
        return true;
      });
      return experiment.weights();
    }));
  }
  for (auto& result : results) result.wait();
  for (std::size_t i = 0; i < all.size(); ++i)
    CHECK(distance(results[i].get(), run_all(all[i], task).weights) == 0);
}

// SGD with momentum, from public ops.
struct HeavyBall : optim::Optimizer {
  HeavyBall(Parameters& parameters, const optim::Recipe& recipe, float lr)
      : Optimizer(parameters, lr, recipe.clip), momentum(recipe.momentum) {}

  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override {
    const Tensor velocity = span.of(velocities);
    velocity.copy_from(momentum * velocity + clip * g);
    w.copy_from(w - rate * velocity);
  }

  float momentum;
  Tensor velocities = add_state();
};

TEST_CASE("Clients train with an optimiser from outside") {
  optim::add_optimizer<HeavyBall>("heavy-ball", 0.05, {"momentum"});
  CHECK_REFUSED(optim::add_optimizer<HeavyBall>("heavy-ball", 1), "already");
  CHECK_REFUSED(optim::add_optimizer<HeavyBall>("nbn", 1), "already");
  CHECK_REFUSED(optim::add_optimizer({"nothing"}), "needs a name, and a function");
  CHECK_REFUSED(optim::find_optimizer("heavy-bal"), "'heavy-ball'");

  for (const Index width : {1, 3}) {
    Settings settings = quick_settings("fedprox");
    settings.cohort_width = width;
    settings.optimizer = {.momentum = 0.5F, .clip = 1};
    const Outcome built_in = run_all(settings, conv_task());
    settings.optimizer.name = "heavy-ball";
    settings.lr.reset();
    CHECK(distance(run_all(settings, conv_task()).weights, built_in.weights) < 1e-5);
  }
}

}  // namespace
}  // namespace fedengine::federated::testing
