#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/map.hpp>

namespace fedengine {
namespace {

// The stride of `tensor` along `axis` of `shape`, which it is broadcast to.
Index broadcast_stride(const Tensor& tensor, const Shape& shape, int axis) {
  const int own = axis - (shape.rank() - tensor.rank());
  return own < 0 || tensor.shape()[own] == 1 ? 0 : tensor.strides()[own];
}

// The axes of more than one element, outermost in memory first.
Shape axes_by_stride(const Tensor& tensor) {
  Shape axes;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 1) continue;
    axes.push_back(axis);
    for (int at = axes.rank() - 1; at > 0; --at) {
      if (tensor.strides()[static_cast<int>(axes[at - 1])] >= tensor.strides()[axis]) break;
      std::swap(axes[at - 1], axes[at]);
    }
  }
  return axes;
}

}  // namespace

int plan_map(std::string_view op, std::span<const Tensor* const> tensors, std::size_t outputs,
             kernels::Extents& shape, std::span<kernels::Strided> operands) {
  const Shape& full = tensors[0]->shape();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Shape& own = tensors[i]->shape();
    if (own != full && (i < outputs || broadcast_shapes(full, own, op) != full)) {
      throw InputError(fmt::format("{}: shape {} does not fit {}", op, own.str(), full.str()));
    }
    operands[i].data = tensors[i]->data();
  }

  int rank = 0;
  for (const Index next : axes_by_stride(*tensors[0])) {
    const int axis = static_cast<int>(next);
    bool merges = rank > 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const Index stride = broadcast_stride(*tensors[i], full, axis);
      if (stride == 0 && i < outputs) {
        throw InputError(fmt::format("{}: cannot write to an expanded tensor", op));
      }
      merges = merges && operands[i].strides[rank - 1] == stride * full[axis];
    }
    if (!merges) shape[rank++] = 1;
    shape[rank - 1] *= full[axis];
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      operands[i].strides[rank - 1] = broadcast_stride(*tensors[i], full, axis);
    }
  }
  if (rank > 0) return rank;
  shape[0] = 1;
  for (auto& operand : operands) operand.strides[0] = 1;
  return 1;
}

Tensor empty_for_map(std::string_view op, std::initializer_list<const Tensor*> inputs) {
  Shape shape;
  for (const Tensor* input : inputs) shape = broadcast_shapes(shape, input->shape(), op);
  for (const Tensor* input : inputs) {
    if (input->shape() == shape) return Tensor::empty_like(*input);
  }
  return Tensor::empty(shape, (*inputs.begin())->device());
}

}  // namespace fedengine
