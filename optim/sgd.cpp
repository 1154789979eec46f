#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/kernels/update_rules.hpp>
#include <fedengine/optim/sgd.hpp>

namespace fedengine::optim {

Sgd::Sgd(Parameters& parameters, const SgdOptions& options, Proximal proximal)
    : Optimizer(parameters, options.lr, options.clip),
      options_(options),
      proximal_(std::move(proximal)) {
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
    map(kernels::ProximalStep{decay}, w, g, clip, rate, span.each(proximal_.strength),
        span.of(proximal_.centre));
  } else {
    map(kernels::SgdStep{decay}, w, g, clip, rate);
  }
}

void Sgd::minimize(const Tensor& loss) {
  // A plain step is w += -lr * g, which the kernel that computes g can do itself.
  const bool plain = options_ == SgdOptions{.lr = options_.lr} && !proximal_.centre.defined();
  if (plain) offer_steps(-rates());
  try {
    Optimizer::minimize(loss);
  } catch (...) {
    offer_steps({});
    throw;
  }
  offer_steps({});
}

void Sgd::offer_steps(const Tensor& steps) const {
  for (const Parameter& parameter : parameters().list()) {
    if (parameter.tensor().requires_grad()) parameter.tensor().node()->step = steps;
  }
}

}  // namespace fedengine::optim
