#pragma once

#include <fedengine/engine/tensor.hpp>
#include <fedengine/kernels/conv.hpp>

namespace fedengine {

using kernels::Epilogue;

struct ConvOptions {
  Index stride = 1;
  Index padding = 0;
  Epilogue epilogue = Epilogue::none;  ///< ReLU, or ReLU and 2x2 max pooling, in the same kernel.
};

/// PyTorch's conv2d of x [images, channels, height, width] with weight [filters, channels,
/// kernel_height, kernel_width] and an optional bias [filters]. The result is channels-last in
/// memory, and x and weight are copied unless they are too.
///
/// In a cohort, weight and bias have a leading client axis, and x holds each client's images in
/// turn.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

}  // namespace fedengine
