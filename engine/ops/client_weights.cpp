#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/client_weights.hpp>

namespace fedengine {

ClientWeights::ClientWeights(const Tensor& tensor, const Shape& strides)
    : tensor_(tensor), has_client_axis_(tensor.rank() > strides.rank()) {
  if (!tensor.defined()) return;
  if (!has_client_axis_) {
    tensor_ = tensor.with_strides(strides);
    return;
  }
  const Index size = tensor.numel() / clients();
  const Index gap = std::max(size, tensor.strides()[0]);
  if (!tensor.has_strides(Shape{gap} + strides))
    tensor_ = tensor.with_strides(Shape{size} + strides);
}

kernels::PerClient ClientWeights::values() const {
  if (!tensor_.defined()) return {};
  return {tensor_.data(), stride_of(tensor_)};
}

kernels::GradientTarget ClientWeights::target(const Inputs& inputs, std::size_t input) const {
  // The tape keeps these tensors alive.
  const Destination to = inputs.destination(input, tensor_, clients());
  if (!to.tensor.defined()) return {};
  return {to.tensor.data(), stride_of(to.tensor), to.scale.data_or_null(), to.accumulate};
}

void check_clients(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   int rank) {
  const Shape wanted = weight.shape().slice(0, weight.rank() - rank + 1);
  if (bias.defined() && bias.shape() != wanted) {
    throw InputError(
        fmt::format("{}: wanted a bias of shape {}, got {}", op, wanted.str(), bias.shape().str()));
  }
  if (weight.rank() > rank && (x.rank() < 2 || x.size(0) % weight.size(0) != 0)) {
    throw InputError(fmt::format("{}: {} clients cannot share an input of shape {}", op,
                                 weight.size(0), x.shape().str()));
  }
}

}  // namespace fedengine
