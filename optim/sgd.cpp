#include <cmath>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/map.hpp>
#include <fedengine/kernels/update_rules.hpp>
#include <fedengine/optim/sgd.hpp>

namespace fedengine::optim {

Sgd::Sgd(Parameters& parameters, const SgdOptions& options, Proximal proximal)
    : Optimizer(parameters, options.lr, options.clip),
      options_(options),
      proximal_(std::move(proximal)) {
  for (const float value : {options.lr, options.momentum, options.weight_decay, options.clip}) {
    if (std::isfinite(value) && value >= 0) continue;
    throw InputError(
        "SGD: the learning rate, momentum, weight decay and clip must be finite and not negative");
  }
  if (options.momentum == 0) return;
  if (proximal_.centre.defined()) throw InputError("SGD: a proximal term needs a momentum of 0");
  velocity_ = add_state();
}

void Sgd::update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
                 const Tensor& rate) {
  const float decay = options_.weight_decay;
  if (velocity_.defined()) {
    map(kernels::MomentumStep{options_.momentum, decay}, w, span.of(velocity_), g, clip, rate);
  } else if (proximal_.centre.defined()) {
    map(kernels::ProximalStep{decay}, w, span.of(proximal_.centre), g, clip, rate,
        span.each(proximal_.strength));
  } else {
    map(kernels::SgdStep{decay}, w, g, clip, rate);
  }
}

Optimizer::Fusion Sgd::fusion() const {
  if (options_.momentum != 0) return Fusion::none;
  const bool plain =
      options_.weight_decay == 0 && options_.clip == 0 && !proximal_.centre.defined();
  return plain ? Fusion::plain : Fusion::additive;
}

}  // namespace fedengine::optim
