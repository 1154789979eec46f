// Augmented images and shortened texts in the round loop.

#include <algorithm>

#include <fedengine/engine/ops/rows.hpp>
#include <fedengine/federated/round.hpp>
#include <fedengine/tests/federated/text_task.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::federated::testing {
namespace {

TEST_CASE("Augmented training depends on neither threads nor cohorts, and scoring is plain") {
  const Task task = conv_task();
  Settings settings = quick_settings(GENERATE("fedavg", "moon"));
  settings.epochs = 2;
  const Outcome plain = run_all(settings, task);
  settings.augment = true;
  const Outcome alone = run_all(settings, task);
  CHECK(distance(alone.weights, plain.weights) > 1e-3);
  CHECK(alone.metrics.front().test_loss == plain.metrics.front().test_loss);
  settings.threads = 3;
  CHECK(distance(run_all(settings, task).weights, alone.weights) == 0);
  settings.cohort_width = 3;
  CHECK(distance(run_all(settings, task).weights, alone.weights) < 1e-5);
  CHECK_THROWS_WITH(run_all(settings, dense_task("softmax")), ContainsSubstring("mirrors images"));
}

TEST_CASE("A feed crops an image anew in each epoch") {
  const Task task = conv_task({20});
  BatchFeed feed(task.data, 1);
  const Lane lane{task.partition.samples, Random(3)};
  feed.start({&lane, 1}, {.batch_size = 20, .epochs = 2, .augment = true});
  const Tensor rates = Tensor::zeros({1});
  const Batch first = feed.next(1, rates, 0, true);
  const Batch second = feed.next(1, rates, 1, true);
  CHECK(first.labels.to_vector<int>() == second.labels.to_vector<int>());
  int changed = 0;
  for (Index row = 0; row < 20; ++row) {
    if (distance(first.inputs.select(0, row), second.inputs.select(0, row)) > 0) ++changed;
  }
  CHECK(changed >= 18);
}

// Stands still, and checks at each step that Cohort::features() foresaw what the step computes.
class Foresight final : public Algorithm {
 public:
  void run(Round& round, Model& global) const override {
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      cohort.receive(global.weights);
      LocalTraining training = round.training();
      training.lr = 0;
      training.penalty = {compare, {cohort.features()}};
      cohort.train(training);
    });
  }

 private:
  static Tensor compare(const Batch& batch, const Tensor& features, std::span<const Tensor> given) {
    const Tensor foreseen = gather_rows(given[0], batch.positions);
    for (Index row = 0; row < features.size(0); ++row) {
      if (batch.positions.data<std::int32_t>()[row] < 0) continue;
      REQUIRE(distance(foreseen.select(0, row), features.detach().select(0, row)) < 1e-5);
    }
    return Tensor::zeros({batch.clients});
  }
};

TEST_CASE("A cohort's features are of the very images and texts that its steps see") {
  Settings settings = quick_settings("fedavg");
  settings.epochs = 3;
  settings.augment = GENERATE(true, false);
  settings.cohort_width = GENERATE(1, 3);
  const std::vector<Index> sizes{70, 9, 1};
  const Task task = settings.augment ? conv_task(sizes) : text_task(12, sizes);
  CHECK(run_all(settings, task, {}, std::make_unique<Foresight>()).metrics.back().samples == 240);
}

TEST_CASE("A step's texts are as long as its longest, and no token is lost") {
  const Task task = text_task(30, {23, 9});
  const std::vector<Lane> lanes{{task.partition.samples_of(0), Random(0)},
                                {task.partition.samples_of(1), Random(1)}};
  BatchFeed feed(task.data, 2);
  feed.start(lanes, {.batch_size = 4, .epochs = 2, .shuffle = true});
  Index tokens = 0;
  for (Index step = 0; feed.clients_at(step) > 0; ++step) {
    const Tensor inputs =
        feed.next(feed.clients_at(step), Tensor::zeros({2}), step, true, feed.longest_at(step))
            .inputs;
    CHECK(std::ranges::max(inputs.select(1, inputs.size(1) - 1).to_vector()) > 0);
    tokens += std::ranges::count_if(inputs.to_vector(), [](float token) { return token > 0; });
  }
  const auto lengths = std::span(task.data.text->lengths).first(32);
  CHECK(tokens == 2 * std::accumulate(lengths.begin(), lengths.end(), 0));
}

TEST_CASE("Texts train and score the same cut short as padded in full") {
  const Task task = text_task(30, ragged_sizes(), 150);
  Task padded = task;
  padded.data.text = nullptr;
  const Outcome got = run_all(quick_settings("moon"), task);
  const Outcome wanted = run_all(quick_settings("moon"), padded);
  CHECK(distance(got.weights, wanted.weights) < 1e-5);
  CHECK_THAT(got.metrics.back().test_loss.value(),
             WithinAbs(wanted.metrics.back().test_loss.value(), 1e-5));
  CHECK(got.metrics.back().test_accuracy == wanted.metrics.back().test_accuracy);
}

}  // namespace
}  // namespace fedengine::federated::testing
