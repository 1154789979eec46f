#pragma once

#include <fedengine/optim/optimizer.hpp>

namespace fedengine::optim {

struct AdaGradOptions {
  float lr = 0.01F;
  float epsilon = 1e-10F;
  float weight_decay = 0;
  float clip = 0;  ///< The largest norm of the whole gradient, or 0 for no limit.
};

/// AdaGrad (Duchi, Hazan and Singer, 2011). A weight slows down as its gradients add up:
///
///     g = clipped gradient + weight_decay w
///     squares += g^2
///     w -= lr g / (sqrt(squares) + epsilon)
class AdaGrad final : public Optimizer {
 public:
  explicit AdaGrad(Parameters& parameters, const AdaGradOptions& options = {});

 private:
  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override;

  AdaGradOptions options_;
  Tensor squares_ = add_state();
};

}  // namespace fedengine::optim
