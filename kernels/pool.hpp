#pragma once

#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// x is [images, height, width, channels] and y is [images, out_height(), out_width(), channels].
/// The padding is at most half the kernel. It never wins a maximum, and is zero in an average.
struct PoolShape {
  Index images, height, width, channels, kernel, stride, padding;

  FEDENGINE_PORTABLE Index out_height() const {
    return (height + 2 * padding - kernel) / stride + 1;
  }
  FEDENGINE_PORTABLE Index out_width() const { return (width + 2 * padding - kernel) / stride + 1; }
  /// What each element of a window counts for in its average.
  FEDENGINE_PORTABLE float share() const { return 1 / static_cast<float>(kernel * kernel); }
};

struct MaxPoolForward {
  static constexpr std::string_view name = "max_pool_forward";
  PoolShape shape;
  const float* x;
  float* y;
  /// Shaped like y: row * width + column of each window's last NaN, else of its first maximum.
  std::int32_t* winners;
};

/// Each element of dx is the sum of dy over the windows that it won.
struct MaxPoolBackward {
  static constexpr std::string_view name = "max_pool_backward";
  PoolShape shape;
  const std::int32_t* winners;
  const float* dy;
  float* dx;
};

struct AveragePoolForward {
  static constexpr std::string_view name = "average_pool_forward";
  PoolShape shape;
  const float* x;
  float* y;
};

/// Each element of dx is its share of dy, summed over the windows that cover it.
struct AveragePoolBackward {
  static constexpr std::string_view name = "average_pool_backward";
  PoolShape shape;
  const float* dy;
  float* dx;
};

}  // namespace fedengine::kernels
