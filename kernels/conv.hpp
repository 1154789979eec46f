#pragma once

#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// What follows the bias while a convolution's result is still in registers.
enum class Epilogue : std::uint8_t {
  none,
  relu,
  relu_pool,  ///< ReLU, then 2x2 max pooling with stride 2, which drops an odd last row or column.
};

/// Everything is channels-last: x is [clients, batch, height, width, channels], y is [clients,
/// batch, y_height(), y_width(), filters], and each client's weight is [filters, kernel_height,
/// kernel_width, channels].
struct ConvShape {
  Index clients, batch, height, width, channels;
  Index filters, kernel_height, kernel_width, stride, padding;
  Epilogue epilogue;

  FEDENGINE_PORTABLE bool pooled() const { return epilogue == Epilogue::relu_pool; }
  FEDENGINE_PORTABLE Index taps() const { return kernel_height * kernel_width * channels; }
  /// The size before any pooling.
  FEDENGINE_PORTABLE Index out_height() const {
    return (height + 2 * padding - kernel_height) / stride + 1;
  }
  FEDENGINE_PORTABLE Index out_width() const {
    return (width + 2 * padding - kernel_width) / stride + 1;
  }
  FEDENGINE_PORTABLE Index y_height() const { return pooled() ? out_height() / 2 : out_height(); }
  FEDENGINE_PORTABLE Index y_width() const { return pooled() ? out_width() / 2 : out_width(); }
};

/// Marks a pooling window whose maximum was not positive, so that no gradient passes.
inline constexpr std::uint8_t no_winner = 4;

/// y = epilogue(the cross-correlation of zero-padded x with weight, plus bias).
struct ConvForward {
  static constexpr std::string_view name = "conv_forward";
  ConvShape shape;
  const float* x;
  PerClient weight, bias;  ///< The bias may be null.
  float* y;
  /// Shaped like y: 2 * row + column of each window's first maximum, or no_winner (any of the five
  /// where y is NaN). Null unless pooled, and then too if there will be no backward pass.
  std::uint8_t* winners;
};

/// The gradients of ConvForward. A kernel may skip the terms that the epilogue makes zero.
struct ConvBackward {
  static constexpr std::string_view name = "conv_backward";
  ConvShape shape;
  const float* x;
  PerClient weight;
  const float* y;
  const std::uint8_t* winners;
  const float* dy;
  float* dx;  ///< Null if not wanted.
  GradientTarget d_weight, d_bias;
};

}  // namespace fedengine::kernels
