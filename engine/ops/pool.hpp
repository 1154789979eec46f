#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// PyTorch's max_pool2d of x [images, channels, height, width], channels-last in memory.
Tensor max_pool2d(const Tensor& x, Index kernel, Index stride, Index padding = 0);

/// PyTorch's avg_pool2d, likewise. The padding counts as zeros.
Tensor avg_pool2d(const Tensor& x, Index kernel, Index stride, Index padding = 0);

/// The mean of each channel's pixels: [images, channels].
Tensor global_avg_pool2d(const Tensor& x);

}  // namespace fedengine
