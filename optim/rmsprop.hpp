#pragma once

#include <fedengine/optim/optimizer.hpp>

namespace fedengine::optim {

struct RmsPropOptions {
  float lr = 0.01F;
  double alpha = 0.99;
  float epsilon = 1e-8F;
  float momentum = 0;
  float weight_decay = 0;
  float clip = 0;  ///< The largest norm of the whole gradient, or 0 for no limit.
};

/// RMSProp (Tieleman and Hinton, 2012): AdaGrad that forgets, so that it never grinds to a halt.
///
///     g = clipped gradient + weight_decay w
///     squares = alpha squares + (1 - alpha) g^2
///     velocity = momentum velocity + g / (sqrt(squares) + epsilon)
///     w -= lr velocity
class RmsProp final : public Optimizer {
 public:
  explicit RmsProp(Parameters& parameters, const RmsPropOptions& options = {});

 private:
  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override;

  RmsPropOptions options_;
  Tensor squares_ = add_state();
  Tensor velocity_ = add_state();
};

}  // namespace fedengine::optim
