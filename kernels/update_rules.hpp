#pragma once

#include <cmath>
#include <string_view>

#include <fedengine/kernels/common.hpp>

// What the optimisers do to one weight w with gradient g. Each is listed in functors.hpp. The rate
// and the clipping factor are operands, so that they can differ by client and between replays.
namespace fedengine::kernels {

/// An average of zeros would decay into the denormals and stick there, where CPUs are slow.
FEDENGINE_PORTABLE float flushed(float average) { return fabsf(average) < 1e-32F ? 0.0F : average; }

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
    velocity = flushed(momentum * velocity + (clip * g + weight_decay * w));
    w -= rate * velocity;
  }
};

struct NesterovStep {
  static constexpr std::string_view name = "nesterov_step";
  float momentum, weight_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float& velocity, float g, float clip,
                                     float rate) const {
    g = clip * g + weight_decay * w;
    velocity = flushed(momentum * velocity + g);
    w -= rate * (g + momentum * velocity);
  }
};

struct AdaGradStep {
  static constexpr std::string_view name = "adagrad_step";
  float epsilon, weight_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float& squares, float g, float clip,
                                     float rate) const {
    g = clip * g + weight_decay * w;
    squares += g * g;
    w -= rate * (g / (sqrtf(squares) + epsilon));
  }
};

/// `fresh` is 1 - alpha, which rounds far better than alpha itself. So too in Adam.
struct RmsPropStep {
  static constexpr std::string_view name = "rmsprop_step";
  float epsilon, fresh, momentum, weight_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float& squares, float& velocity, float g, float clip,
                                     float rate) const {
    g = clip * g + weight_decay * w;
    squares = flushed((1 - fresh) * squares + fresh * g * g);
    velocity = flushed(momentum * velocity + g / (sqrtf(squares) + epsilon));
    w -= rate * velocity;
  }
};

/// `share1` and `share2` are the averages of a constant 1, which undo their start at zero.
struct AdamStep {
  static constexpr std::string_view name = "adam_step";
  float epsilon, fresh1, fresh2, weight_decay, decoupled_decay;
  FEDENGINE_PORTABLE void operator()(float& w, float& mean, float& squares, float g, float clip,
                                     float rate, float share1, float share2) const {
    g = clip * g + weight_decay * w;
    mean = flushed((1 - fresh1) * mean + fresh1 * g);
    squares = flushed((1 - fresh2) * squares + fresh2 * g * g);
    const float direction = mean * (1 / share1) / (sqrtf(squares * (1 / share2)) + epsilon);
    w -= rate * (direction + decoupled_decay * w);
  }
};

/// Clips g, and adds the gradient of (strength / 2) |w - centre|^2 to it.
struct AddPull {
  static constexpr std::string_view name = "add_pull";
  FEDENGINE_PORTABLE void operator()(float& g, float w, float centre, float clip,
                                     float strength) const {
    g = clip * g + strength * (w - centre);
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
