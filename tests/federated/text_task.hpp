#pragma once

#include <fedengine/tests/federated/tasks.hpp>

namespace fedengine::federated::testing {

/// Random texts of 0 to `longest` tokens in 4 classes, for a small LSTM.
inline Task text_task(Index longest, const std::vector<Index>& sizes = ragged_sizes(),
                      Index test_size = 40) {
  constexpr Index words = 9;
  Task task = make_task({}, {1}, 4, sizes, test_size);
  datasets::Text text{.vocabulary = std::vector<std::string>(words)};
  std::vector<std::int32_t> tokens;
  Random random(5);
  for (Index sample = 0; sample < task.data.size(); ++sample) {
    const Index length = random.below(longest + 1);
    text.lengths.push_back(static_cast<std::int32_t>(length));
    for (Index i = 0; i < length; ++i)
      tokens.push_back(static_cast<std::int32_t>(1 + random.below(words - 1)));
  }
  task.data = datasets::text_dataset(std::move(text), tokens, task.data.labels.to_vector<int>(),
                                     task.data.train_size);
  task.data.classes = 4;
  task.architecture =
      nn::make_architecture("lstm:3:5", task.data.sample_shape, 4, {.vocabulary = words});
  return task;
}

}  // namespace fedengine::federated::testing
