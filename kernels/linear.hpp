#pragma once

#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// x is [clients, batch, inputs] and y is [clients, batch, outputs]. Each client has a weight
/// [outputs, inputs] and perhaps a bias [outputs].
struct LinearShape {
  Index clients, batch, inputs, outputs;
  bool relu;
};

/// y = x weight^T + bias, then ReLU if the shape says so.
struct LinearForward {
  static constexpr std::string_view name = "linear_forward";
  LinearShape shape;
  const float* x;
  PerClient weight, bias;  ///< The bias may be null.
  float* y;
};

/// With g = dy, or under ReLU (y <= 0 ? 0 : dy): dx = g weight, d_weight = g^T x, d_bias = the sum
/// of g's rows. A kernel may skip the terms in which g is zero.
struct LinearBackward {
  static constexpr std::string_view name = "linear_backward";
  LinearShape shape;
  const float* x;
  PerClient weight;
  const float* y;
  const float* dy;
  float* dx;  ///< Null if not wanted.
  GradientTarget d_weight, d_bias;
};

}  // namespace fedengine::kernels
