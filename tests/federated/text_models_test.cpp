// The text models through the round loop.

#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::federated::testing {
namespace {

// Texts of 0 to 8 tokens that count upwards round the vocabulary, labelled with the next token.
Task counting_task(std::string_view model, bool next_token) {
  constexpr Index words = 7;
  constexpr Index steps = 8;
  const nn::ModelOptions options{.vocabulary = words, .next_token = next_token};
  Task task = make_task(nn::make_architecture(model, {steps}, words, options), {steps}, words,
                        ragged_sizes());
  datasets::Text text{.vocabulary = std::vector<std::string>(words), .next_token = next_token};
  Random random(1);
  for (Index i = 0; i < task.data.size(); ++i) {
    const Index length = i % (steps + 1);
    const Index first = random.below(words);
    const auto token = [&](Index t) { return 1 + (first + t) % (words - 1); };
    for (Index t = 0; t < steps; ++t)
      task.data.inputs.data()[i * steps + t] = static_cast<float>(t < length ? token(t) : 0);
    task.data.labels.data<std::int32_t>()[i] = static_cast<std::int32_t>(token(length));
    text.lengths.push_back(static_cast<std::int32_t>(length));
  }
  task.data.text = std::make_shared<datasets::Text>(std::move(text));
  return task;
}

TEST_CASE("Text models learn alike in cohorts of one and of three") {
  const std::string model = GENERATE("lstm:5:9:6", "rnn:5:9:6");
  const bool next_token = GENERATE(false, true);
  const std::string algorithm = GENERATE("fedavg", "feddyn", "moon");
  CAPTURE(model, next_token, algorithm);
  const auto run = [&](Index width) {
    Settings settings = quick_settings(algorithm);
    settings.lr = 0.3;
    settings.cohort_width = width;
    return run_all(settings, counting_task(model, next_token));
  };
  const Outcome alone = run(1);
  CHECK(distance(alone.weights, run(3).weights) < 1e-5);
  CHECK(alone.metrics.back().test_loss.value() < alone.metrics.front().test_loss.value());
}

}  // namespace
}  // namespace fedengine::federated::testing
