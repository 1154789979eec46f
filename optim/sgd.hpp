#pragma once

#include <fedengine/optim/optimizer.hpp>

namespace fedengine::optim {

struct SgdOptions {
  float lr = 0.01F;
  float momentum = 0;
  float weight_decay = 0;
  float clip = 0;  ///< The largest norm of the whole gradient, or 0 for no limit.

  bool operator==(const SgdOptions&) const = default;
};

/// A pull on each client's weights: the term (strength / 2) |w - centre|^2 of the loss.
struct Proximal {
  Tensor centre;    ///< [clients, layout size]
  Tensor strength;  ///< [clients]
};

/// Stochastic gradient descent, by PyTorch's formula:
///
///     velocity = momentum * velocity + clipped gradient + weight_decay * w
///     w -= lr * velocity
class Sgd final : public Optimizer {
 public:
  /// A `proximal` term needs a momentum of 0. Its tensors are read at each step.
  explicit Sgd(Parameters& parameters, const SgdOptions& options = {}, Proximal proximal = {});

 private:
  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override;
  Fusion fusion() const override;

  SgdOptions options_;
  Proximal proximal_;
  Tensor velocity_;
};

}  // namespace fedengine::optim
