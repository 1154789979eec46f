#pragma once

#include <cmath>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::nn {

/// PyTorch's default for the weights and biases of a unit with `fan_in` inputs: uniform within
/// 1 / sqrt(fan_in) of zero, drawn from default_random().
inline Tensor default_initial(const Shape& shape, Index fan_in) {
  const float bound = 1 / std::sqrt(static_cast<float>(fan_in));
  return Tensor::uniform(shape, -bound, bound, default_random());
}

}  // namespace fedengine::nn
