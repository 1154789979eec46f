#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// PyTorch's max_pool2d of x [images, channels, height, width], channels-last in memory.
Tensor max_pool2d(const Tensor& x, Index kernel, Index stride, Index padding = 0);

}  // namespace fedengine
