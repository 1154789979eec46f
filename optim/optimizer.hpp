#pragma once

#include <cstdint>
#include <vector>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/parameters.hpp>

namespace fedengine::optim {

/// What all optimisers share: each client's learning rate, clipping, and finding the parts of the
/// flat buffer that have a gradient. A subclass supplies update().
class Optimizer {
 public:
  /// With a positive `clip`, each client's whole gradient is scaled down to at most that norm.
  /// `parameters` must outlive the optimiser.
  Optimizer(Parameters& parameters, float lr, float clip);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  void zero_grad();
  /// Updates the parameters that have a gradient.
  void step();
  /// zero_grad(), loss.backward() and step(), which may be fused so that no gradient is kept.
  void minimize(const Tensor& loss);
  /// Forgets what earlier steps left, such as momentum.
  void reset();

  void set_lr(float lr) { rates_.fill(lr); }
  /// [capacity]: each client's learning rate, on the device.
  const Tensor& rates() const { return rates_; }

 protected:
  /// What minimize() may assume about update(), so as not to store gradients.
  enum class Fusion : std::uint8_t {
    none,
    additive,  ///< It is its own step for a gradient of zero, plus -rate * clip * g.
    plain,     ///< It is just -rate * g.
  };
  virtual Fusion fusion() const { return Fusion::none; }

  /// Neighbouring parameters, for the clients that are training.
  struct Span {
    Index clients, first, size;
    const DeferredGradient* deferred = nullptr;
    /// Its part of a buffer [capacity, layout size].
    Tensor of(const Tensor& flat) const {
      return flat.alias({clients, size}, flat.strides(), first);
    }
    /// One value [capacity] for each client, as a column that broadcasts over the span.
    Tensor each(const Tensor& values) const { return values.alias({clients, 1}, {1, 1}); }
  };

  /// Steps the weights `w` along `clip * g` at `rate`, all four being already cut to `span`.
  virtual void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
                      const Tensor& rate) = 0;

  /// A buffer shaped like the parameters, which starts at zero and which reset() zeroes again.
  Tensor add_state();
  Parameters& parameters() const { return parameters_; }

 private:
  void check_not_moved() const;
  void check_reached() const;
  void offer(Fusion fusion) const;
  std::vector<Span> spans_with_gradient() const;
  void measure_clip(const std::vector<Span>& spans);

  Parameters& parameters_;
  Tensor gradients_;
  Tensor rates_;
  float clip_;
  Tensor clip_factors_;
  Tensor zero_;
  std::vector<Tensor> state_;
};

}  // namespace fedengine::optim
