#pragma once

#include <fedengine/engine/autograd.hpp>
#include <fedengine/kernels/common.hpp>

namespace fedengine {

/// A layer's weight or bias as kernels want it: one dense array for each client.
class ClientWeights {
 public:
  /// `tensor` has the axes of `strides`, after a client axis if it is a cohort's. It is copied only
  /// if it is not laid out as `strides` says. It may be undefined.
  ClientWeights(const Tensor& tensor, const Shape& strides);

  const Tensor& tensor() const { return tensor_; }
  Index clients() const { return has_client_axis_ ? tensor_.shape()[0] : 1; }
  kernels::PerClient values() const;

  /// Where the gradient of this, the op's input number `input`, goes.
  kernels::GradientTarget target(const Inputs& inputs, std::size_t input) const;

 private:
  Index stride_of(const Tensor& tensor) const { return has_client_axis_ ? tensor.strides()[0] : 0; }

  Tensor tensor_;
  bool has_client_axis_;
};

/// Checks that `bias`, if defined, has the `weight`'s axes up to and including its outputs, and
/// that x's first axis can be shared out among the clients. `rank` is that of one client's weight.
void check_clients(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   int rank);

}  // namespace fedengine
