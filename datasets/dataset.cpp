#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/rows.hpp>
#include <fedengine/kernels/batch.hpp>

namespace fedengine::datasets {
namespace {

std::vector<std::int32_t> numbers(Index begin, Index end) {
  std::vector<std::int32_t> samples(end - begin);
  std::iota(samples.begin(), samples.end(), static_cast<std::int32_t>(begin));
  return samples;
}

}  // namespace

Dataset Dataset::to(Device device) const {
  Dataset moved = *this;
  moved.inputs = inputs.to(device);
  moved.labels = labels.to(device);
  return moved;
}

Tensor Dataset::gather(const Tensor& samples, Index steps) const {
  if (text != nullptr) return gather_rows(steps > 0 ? inputs.narrow(1, 0, steps) : inputs, samples);
  const Shape shape = Shape{samples.numel()} + sample_shape;
  return gather_rows(inputs, samples, scaling.scale, scaling.shift)
      .alias(shape, shape.rank() == 4 ? channels_last_strides(shape) : contiguous_strides(shape));
}

Index Dataset::longest(std::span<const std::int32_t> samples) const {
  if (text == nullptr) return 0;
  std::int32_t steps = 1;
  for (const std::int32_t sample : samples) steps = std::max(steps, text->lengths.at(sample));
  return steps;
}

Tensor Dataset::gather_augmented(const Tensor& samples, const Tensor& crops) const {
  check_augmentable();
  const Tensor images = inputs.reshape({size(), sample_shape[1], sample_shape[2], sample_shape[0]});
  return gather_crops(images, samples, crops, scaling.scale, scaling.shift).permute({0, 3, 1, 2});
}

void Dataset::check_augmentable() const {
  if (sample_shape.rank() == 3) return;
  throw InputError(fmt::format("augment crops and mirrors images, but the samples of '{}' are {}",
                               name, text != nullptr ? "texts" : "of shape " + sample_shape.str()));
}

Batches Dataset::batches(Index batch_size, std::optional<Random> shuffle,
                         std::optional<Random> augment) const {
  std::vector<std::int32_t> samples = train_samples();
  if (shuffle) shuffle->shuffle(samples);
  return {*this, samples, batch_size, augment};
}

Batches Dataset::test_batches(Index batch_size) const {
  return {*this, test_samples(), batch_size};
}

std::vector<std::int32_t> Dataset::train_samples() const { return numbers(0, train_size); }
std::vector<std::int32_t> Dataset::test_samples() const { return numbers(train_size, size()); }

std::int32_t random_crop(const Random& epoch, std::int32_t sample) {
  return static_cast<std::int32_t>(epoch.fork(sample).key() % kernels::Crop::count);
}

Dataset text_dataset(Text text, std::span<const std::int32_t> tokens,
                     const std::vector<std::int32_t>& labels, Index train_size) {
  const Index count = std::ssize(labels);
  const Index steps = std::max(std::ranges::max(text.lengths), 1);
  if (count * steps > Index{1} << 31) {
    throw InputError(
        fmt::format("{} texts padded to {} tokens are past the limit of 8 GiB", count, steps));
  }
  Dataset data{.sample_shape = {steps},
               .inputs = Tensor::zeros({count, steps}),
               .labels = Tensor::from(labels, {count}),
               .train_size = train_size};
  float* row = data.inputs.data();
  for (const std::int32_t length : text.lengths) {
    std::ranges::copy(tokens.first(length), row);
    tokens = tokens.subspan(length);
    row += steps;
  }
  data.text = std::make_shared<Text>(std::move(text));
  return data;
}

}  // namespace fedengine::datasets
