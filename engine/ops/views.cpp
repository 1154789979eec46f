#include <fmt/format.h>

#include <numeric>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/reduce.hpp>

namespace fedengine {
namespace {

Shape infer_size(Shape shape, const Shape& from) {
  const Shape asked = shape;
  if (Index* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    *unknown = from.numel() / std::max<Index>(shape.numel(), 1);
  }
  if (shape.numel() != from.numel() || std::ranges::any_of(shape, [](Index n) { return n < 1; })) {
    throw InputError(fmt::format("reshape: cannot make {} from {}", asked.str(), from.str()));
  }
  return shape;
}

Tensor record_copy(const Tensor& source, const Tensor& copy) {
  copy.copy_from(source);
  return record("copy", copy, {&source},
                [](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy); });
}

}  // namespace

Tensor Tensor::reshape(Shape shape) const {
  shape = infer_size(shape, shape_);
  const Tensor source = contiguous();
  return record(
      "reshape", source.alias(shape, contiguous_strides(shape)), {&source},
      [from = shape_](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy.reshape(from)); });
}

Tensor Tensor::permute(const Shape& axes) const {
  Shape shape;
  Shape strides;
  Shape inverse = shape_;
  std::ranges::fill(inverse, -1);
  for (const Index given : axes) {
    const int axis = shape_.axis(static_cast<int>(given), "permute");
    inverse[axis] = shape.rank();
    shape.push_back(shape_[axis]);
    strides.push_back(strides_[axis]);
  }
  if (axes.rank() != rank() || std::ranges::count(inverse, -1) > 0) {
    throw InputError(fmt::format("permute: {} is no order of {} axes", axes.str(), rank()));
  }
  return record(
      "permute", alias(shape, strides), {this},
      [inverse](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy.permute(inverse)); });
}

Tensor Tensor::transpose(int first, int second) const {
  Shape axes = shape_;
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[shape_.axis(first, "transpose")], axes[shape_.axis(second, "transpose")]);
  return permute(axes);
}

Tensor Tensor::narrow(int axis, Index start, Index length) const {
  axis = shape_.axis(axis, "narrow");
  if (start < 0 || length < 1 || length > shape_[axis] - start) {
    throw InputError(fmt::format("narrow: axis {} of {} has no {} elements from {}", axis,
                                 shape_.str(), length, start));
  }
  Shape shape = shape_;
  shape[axis] = length;
  return record("narrow", alias(shape, strides_, start * strides_[axis]), {this},
                [=, whole = shape_](const Tensor& dy, const Inputs& inputs) {
                  const Tensor dx = zeros(whole, dy.device());
                  dx.narrow(axis, start, length).copy_from(dy);
                  inputs.add(0, dx);
                });
}

Tensor Tensor::select(int axis, Index index) const {
  axis = shape_.axis(axis, "select");
  if (index < 0 || index >= shape_[axis]) {
    throw InputError(
        fmt::format("select: axis {} of {} has no index {}", axis, shape_.str(), index));
  }
  const Tensor slice = narrow(axis, index, 1);
  return record("select", slice.alias(shape_.without(axis), strides_.without(axis)), {&slice},
                [from = slice.shape_](const Tensor& dy, const Inputs& inputs) {
                  inputs.add(0, dy.reshape(from));
                });
}

Tensor Tensor::expand(const Shape& shape) const {
  if (broadcast_shapes(shape, shape_, "expand") != shape) {
    throw InputError(fmt::format("expand: cannot make {} from {}", shape.str(), shape_.str()));
  }
  Shape strides = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int own = axis - (shape.rank() - rank());
    strides[axis] = own >= 0 && shape_[own] == shape[axis] ? strides_[own] : 0;
  }
  return record(
      "expand", alias(shape, strides), {this},
      [from = shape_](const Tensor& dy, const Inputs& inputs) { inputs.add(0, sum_to(dy, from)); });
}

Tensor Tensor::clone() const { return record_copy(*this, empty_like(*this)); }

Tensor Tensor::with_strides(const Shape& strides) const {
  if (strides.rank() == rank() && has_strides(strides)) return *this;
  const Tensor copy = empty(shape_, dense_strides(shape_, strides), device(), dtype_);
  if (strides.rank() != rank() || !copy.has_strides(strides)) {
    throw InputError(fmt::format("with_strides: wanted strides without gaps for {}, got {}",
                                 shape_.str(), strides.str()));
  }
  return record_copy(*this, copy);
}

Tensor Tensor::channels_last() const {
  if (rank() < 3) {
    throw InputError(
        fmt::format("channels_last: wanted [..., channels, height, width], got {}", shape_.str()));
  }
  return with_strides(channels_last_strides(shape_));
}

}  // namespace fedengine
