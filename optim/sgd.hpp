#pragma once

#include <fedengine/optim/optimizer.hpp>

namespace fedengine::optim {

struct SgdOptions {
  float lr = 0.01F;
  float momentum = 0;
  float weight_decay = 0;
  float clip = 0;  ///< The largest norm of the whole gradient, or 0 for no limit.
  bool nesterov = false;
};

/// Gradient descent, on whatever batch the loss was taken over: one sample, some, or all.
///
///     g = clipped gradient + weight_decay w
///     velocity = momentum velocity + g
///     w -= lr velocity,  or with Nesterov's look ahead,  w -= lr (g + momentum velocity)
class Sgd final : public Optimizer {
 public:
  explicit Sgd(Parameters& parameters, const SgdOptions& options = {});

 private:
  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override;
  void update_pulled(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
                     const Tensor& rate) override;
  Fusion fusion() const override;

  SgdOptions options_;
  Tensor velocity_;
};

}  // namespace fedengine::optim
