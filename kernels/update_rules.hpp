#pragma once

#include <cmath>
#include <string_view>

#include <fedengine/kernels/common.hpp>

// What the optimisers do to one weight w with gradient g. Each is listed in functors.hpp. The rate
// and the clipping factor are operands, so that they can differ by client and between replays.
namespace fedengine::kernels {

/// What scales a gradient down to a norm of at most `limit`, as PyTorch's clip_grad_norm_ does.
struct ClipFactor {
  static constexpr std::string_view name = "clip_factor";
  float limit;
  FEDENGINE_PORTABLE void operator()(float& factor, float squared_norm) const {
    const float ratio = limit / (sqrtf(squared_norm) + 1e-6F);
    factor = ratio > 1 ? 1.0F : ratio;
  }
};

struct SgdStep {
  static constexpr std::string_view name = "sgd_step";
  float weight_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float g, float clip, float rate) const {
    w -= rate * (clip * g + weight_decay * w);
  }
};

struct MomentumStep {
  static constexpr std::string_view name = "momentum_step";
  float momentum, weight_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float& velocity, float g, float clip,
                                     float rate) const {
    velocity = momentum * velocity + (clip * g + weight_decay * w);
    // A dead unit's would decay into the denormals and stick there, where CPUs are slow.
    velocity = fabsf(velocity) < 1e-30F ? 0.0F : velocity;
    w -= rate * velocity;
  }
};

/// SGD on the loss plus (strength / 2) |w - centre|^2, a term that is never clipped.
struct ProximalStep {
  static constexpr std::string_view name = "proximal_step";
  float weight_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float centre, float g, float clip, float rate,
                                     float strength) const {
    w -= rate * (clip * g + strength * (w - centre) + weight_decay * w);
  }
};

}  // namespace fedengine::kernels
