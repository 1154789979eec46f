#pragma once

#include <cmath>

#include <fedengine/engine/ops/noise.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine::nn {

/// PyTorch's default for the weights and biases of a unit with `fan_in` inputs: uniform within
/// 1 / sqrt(fan_in) of zero, drawn from default_random().
inline Tensor default_initial(const Shape& shape, Index fan_in) {
  const float bound = 1 / std::sqrt(static_cast<float>(fan_in));
  return Tensor::uniform(shape, -bound, bound, default_random());
}

/// Normal around zero, likewise.
inline Tensor normal_initial(const Shape& shape, float deviation) {
  const Tensor key = Tensor::from(std::vector{default_random().bits64()}, {1});
  return add_noise(Tensor::zeros(shape), deviation, key);
}

}  // namespace fedengine::nn
