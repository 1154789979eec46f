#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/shape.hpp>

namespace fedengine {

int Shape::axis(int axis, std::string_view op) const {
  if (axis < -rank_ || axis >= rank_) {
    throw InputError(fmt::format("{}: a tensor of shape {} has no axis {}", op, str(), axis));
  }
  return axis < 0 ? axis + rank_ : axis;
}

std::string Shape::str() const { return fmt::format("[{}]", fmt::join(begin(), end(), ", ")); }

void Shape::throw_too_many_axes() {
  throw InputError(fmt::format("a tensor has at most {} axes", kernels::max_rank));
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape dense_strides(const Shape& shape, const Shape& like) {
  // An axis's stride is the product of the sizes of those inside it.
  Shape strides = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    strides[axis] = 1;
    for (int other = 0; other < shape.rank(); ++other) {
      if (like[other] < like[axis] || (like[other] == like[axis] && other > axis)) {
        strides[axis] *= shape[other];
      }
    }
  }
  return strides;
}

Shape channels_last_strides(const Shape& shape) {
  Shape strides = contiguous_strides(shape);
  const int channels = shape.rank() - 3;
  strides[channels] = 1;
  strides[channels + 1] *= shape[channels];
  strides[channels + 2] *= shape[channels];
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b, std::string_view op) {
  Shape shape = a.rank() < b.rank() ? b : a;
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  const int lead = shape.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Index& size = shape[lead + axis];
    if (size != shorter[axis] && size != 1 && shorter[axis] != 1) {
      throw InputError(fmt::format("{}: shapes {} and {} do not broadcast", op, a.str(), b.str()));
    }
    size = std::max(size, shorter[axis]);
  }
  return shape;
}

}  // namespace fedengine
