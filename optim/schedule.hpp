#pragma once

#include <cmath>
#include <numbers>

#include <fedengine/engine/shape.hpp>

// Factors on the learning rate after `done` epochs or rounds, as in
// `optimizer.set_lr(0.1 * cosine_schedule(epoch, epochs))`. Each starts at 1.
namespace fedengine::optim {

/// PyTorch's ExponentialLR.
inline double exponential_schedule(Index done, double decay) {
  return std::pow(decay, static_cast<double>(done));
}

/// StepLR: the decay comes once in each `period`.
inline double step_schedule(Index done, double decay, Index period) {
  return exponential_schedule(done / period, decay);
}

/// CosineAnnealingLR: half a wave, which would reach 0 after all of `length`.
inline double cosine_schedule(Index done, Index length) {
  return (1 +
          std::cos(std::numbers::pi * static_cast<double>(done) / static_cast<double>(length))) /
         2;
}

}  // namespace fedengine::optim
