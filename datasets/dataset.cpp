#include <fedengine/datasets/dataset.hpp>
#include <fedengine/engine/ops/rows.hpp>

namespace fedengine::datasets {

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

}  // namespace fedengine::datasets
