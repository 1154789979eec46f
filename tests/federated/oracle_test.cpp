// Whole rounds against those that tools/oracle/rounds.py played in PyTorch.

#include <fmt/format.h>

#include <sstream>

#include <fedengine/engine/safetensors.hpp>
#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/fixtures.hpp>

namespace fedengine::federated::testing {
namespace {

// The oracle works in double precision, so this is float32's rounding over a hundred steps or so.
constexpr double rounding = 2e-5;

struct Case {
  std::string name;
  Settings settings;
  Index clients, projection;
};

Case parse(const std::string& line) {
  std::istringstream words(line);
  std::string name;
  std::string algorithm;
  words >> name >> algorithm;
  AlgorithmOptions numbers;
  for (std::string key; words >> key;) words >> numbers[key];
  const auto take = [&](const char* key) {
    REQUIRE(numbers.contains(key));
    return numbers.extract(key).mapped();
  };
  const auto whole = [&](const char* key) { return static_cast<Index>(take(key)); };
  const auto real = [&](const char* key) { return static_cast<float>(take(key)); };
  Case parsed{name,
              {.algorithm = algorithm,
               .weighting = take("uniform") != 0 ? Weighting::uniform : Weighting::samples,
               .rounds = whole("rounds"),
               .clients_per_round = whole("clients-per-round"),
               .epochs = whole("epochs"),
               .batch_size = whole("batch-size"),
               .shuffle = false,
               .optimizer = {.momentum = real("momentum"),
                             .weight_decay = real("weight-decay"),
                             .clip = real("clip")},
               .lr = take("lr"),
               .lr_decay = take("lr-decay"),
               .threads = 1},
              whole("clients"),
              whole("projection")};
  parsed.settings.algorithm_options = numbers;
  return parsed;
}

using fedengine::testing::below;

Task task_of(const Case& test, const NamedTensors& fixture) {
  using Kind = nn::Link::Kind;
  std::vector<nn::Link> links{
      {Kind::conv, 3, 3}, {Kind::pool}, {Kind::conv, 4, 2}, {Kind::dense, 6}};
  if (test.projection > 0) {
    links.insert(links.end(), {{Kind::dense, 6}, {Kind::projection, test.projection}});
  }
  const Tensor& images = fixture.at("inputs");
  const Shape shape = images.shape().without(0);
  const auto sizes = fixture.at("sizes").to_vector<std::int32_t>();
  const Index test_size = images.size(0) - std::accumulate(sizes.begin(), sizes.end(), 0);

  Task task = make_task(chain(links, shape, 3), shape, 3, {sizes.begin(), sizes.end()}, test_size);
  task.data.inputs = images.permute({0, 2, 3, 1}).reshape({images.size(0), -1});
  task.data.labels = fixture.at("labels");
  task.partition.ends.resize(test.clients);
  task.partition.samples.resize(task.partition.ends.back());
  return task;
}

std::vector<Index> integers(const Tensor& tensor) {
  const auto values = tensor.to_vector<std::int32_t>();
  return {values.begin(), values.end()};
}

void check_round(Experiment& experiment, const RoundMetrics& metrics, const NamedTensors& wanted) {
  const Round round(experiment.federation(), metrics.round);
  std::vector<Index> participants(round.participants().begin(), round.participants().end());
  std::ranges::sort(participants);
  REQUIRE(participants == integers(wanted.at("participants")));
  REQUIRE(experiment.model().widths == integers(wanted.at("widths")));

  const std::vector<float> figures = wanted.at("figures").to_vector();
  CHECK_THAT(metrics.train_loss.value(), WithinAbs(figures[0], rounding));
  CHECK_THAT(metrics.test_loss.value(), WithinAbs(figures[1], rounding));
  CHECK_THAT(metrics.test_accuracy.value(), WithinAbs(figures[2], 1e-7));
  CHECK(metrics.samples == static_cast<Index>(figures[3]));

  const Task& task = round.task();
  const Tensor samples = Tensor::from(task.partition.test, {std::ssize(task.partition.test)});
  CHECK(distance(logits(task, experiment.model().widths, experiment.weights(), samples),
                 wanted.at("logits")) < rounding);
  if (round.settings().algorithm != "fedma") {
    CHECK(distance(experiment.weights(), below(wanted, "weights/")) < rounding);
  }
}

TEST_CASE("Every algorithm follows PyTorch round by round") {
  const TensorFile fixture = load_safetensors(FEDENGINE_FIXTURES "/rounds.safetensors");
  const Index cohort_width = GENERATE(1, 3);
  std::istringstream lines(fixture.metadata.at("cases"));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    Case test = parse(line);
    test.settings.cohort_width = cohort_width;
    test.settings.initial_weights = below(fixture.tensors, test.name + "/0/weights/");
    Experiment experiment(test.settings, task_of(test, fixture.tensors));
    experiment.next();
    while (!experiment.done()) {
      const RoundMetrics metrics = experiment.next();
      const std::string prefix = fmt::format("{}/{}/", test.name, metrics.round);
      CAPTURE(prefix, cohort_width);
      check_round(experiment, metrics, below(fixture.tensors, prefix));
    }
  }
  CHECK(cases == 14);
}

}  // namespace
}  // namespace fedengine::federated::testing
