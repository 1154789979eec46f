#include <numeric>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/engine/ops/rows.hpp>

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

Tensor Dataset::gather(const Tensor& samples) const {
  const Shape shape = Shape{samples.numel()} + sample_shape;
  return gather_rows(inputs, samples, scaling.scale, scaling.shift)
      .alias(shape, shape.rank() == 4 ? channels_last_strides(shape) : contiguous_strides(shape));
}

Batches Dataset::batches(Index batch_size, std::optional<Random> shuffle) const {
  std::vector<std::int32_t> samples = train_samples();
  if (shuffle) shuffle->shuffle(samples);
  return {*this, samples, batch_size};
}

Batches Dataset::test_batches(Index batch_size) const {
  return {*this, test_samples(), batch_size};
}

std::vector<std::int32_t> Dataset::train_samples() const { return numbers(0, train_size); }
std::vector<std::int32_t> Dataset::test_samples() const { return numbers(train_size, size()); }

}  // namespace fedengine::datasets
