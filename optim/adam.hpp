#pragma once

#include <fedengine/optim/optimizer.hpp>

namespace fedengine::optim {

struct AdamOptions {
  float lr = 0.001F;
  double beta1 = 0.9;
  double beta2 = 0.999;
  float epsilon = 1e-8F;
  float weight_decay = 0;
  float clip = 0;  ///< The largest norm of the whole gradient, or 0 for no limit.
};

/// Adam (Kingma and Ba, 2015): momentum and RMSProp together. At step t, counted for the whole
/// model:
///
///     g = clipped gradient + weight_decay w
///     mean = beta1 mean + (1 - beta1) g
///     squares = beta2 squares + (1 - beta2) g^2
///     w -= lr (mean / (1 - beta1^t)) / (sqrt(squares / (1 - beta2^t)) + epsilon)
class Adam : public Optimizer {
 public:
  explicit Adam(Parameters& parameters, const AdamOptions& options = {})
      : Adam(parameters, options, false) {}

 protected:
  Adam(Parameters& parameters, const AdamOptions& options, bool decoupled);

 private:
  void begin_step() override;
  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override;

  AdamOptions options_;
  bool decoupled_;
  Tensor mean_ = add_state();
  Tensor squares_ = add_state();
  // Each 1 - beta^t. They are on the device, since a GPU replays steps without the host.
  Tensor share1_ = add_state(1);
  Tensor share2_ = add_state(1);
};

/// AdamW (Loshchilov and Hutter, 2019) keeps the decay out of g, where it would be rescaled, and
/// takes lr weight_decay w off each weight.
class AdamW final : public Adam {
 public:
  explicit AdamW(Parameters& parameters, const AdamOptions& options = {.weight_decay = 0.01F})
      : Adam(parameters, options, true) {}
};

}  // namespace fedengine::optim
