#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops.hpp>
#include <fedengine/engine/ops/client_weights.hpp>
#include <fedengine/kernels/arithmetic.hpp>
#include <fedengine/kernels/linear.hpp>

namespace fedengine {
namespace {

// Whether the factors of the weight's gradient are far smaller than their product.
bool worth_deferring(const kernels::LinearShape& s) {
  return 8 * s.batch * (s.inputs + s.outputs) <= s.inputs * s.outputs;
}

// The gradient g^T x, whose squared norm is the sum of the elements of (g g^T) * (x x^T).
DeferredGradient defer_product(kernels::LinearShape shape, const Tensor& g, const Tensor& x,
                               const ClientWeights& weight) {
  shape.relu = false;
  const auto gram = [shape](const Tensor& rows) {
    const Tensor own = rows.reshape({shape.clients, shape.batch, -1});
    return linear(own, own).reshape({shape.clients, -1});
  };
  // Rounding could take the sum just below zero.
  return {[=] { return relu(sum(gram(g) * gram(x), 1, /*keep=*/true)); },
          [=](const Tensor& scale) {
            const kernels::GradientTarget step{weight.tensor().data(), weight.values().stride,
                                               scale.data(), true};
            x.device().run(kernels::LinearBackward{
                shape, x.data(), weight.values(), g.data(), g.data(), nullptr, step, {}});
          }};
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, bool then_relu) {
  const Device device = common_device("linear", {&x, &weight, &bias});
  if (x.rank() < 1 || weight.rank() < 2 || weight.rank() > 3 || x.size(-1) != weight.size(-1)) {
    throw InputError(
        fmt::format("linear: wanted x [..., inputs] and weight [outputs, inputs], got {} and {}",
                    x.shape().str(), weight.shape().str()));
  }
  check_clients("linear", x, weight, bias, 2);

  const Tensor rows = x.contiguous();
  const ClientWeights w(weight, {weight.size(-1), 1});
  const ClientWeights b(bias, {1});
  const kernels::LinearShape shape{.clients = w.clients(),
                                   .batch = x.numel() / x.size(-1) / w.clients(),
                                   .inputs = weight.size(-1),
                                   .outputs = weight.size(-2),
                                   .relu = then_relu};
  const Tensor y = Tensor::empty(x.shape().slice(0, x.rank() - 1) + Shape{shape.outputs}, device);
  device.run(kernels::LinearForward{shape, rows.data(), w.values(), b.values(), y.data()});

  const auto backward = [=](const Tensor& dy, const Inputs& inputs) {
    const Tensor slopes = dy.contiguous();
    const Tensor dx = inputs.wants(0) ? Tensor::empty(rows.shape(), device) : Tensor();
    const bool defers = inputs.can_defer(1, shape.clients) && worth_deferring(shape);
    device.run(kernels::LinearBackward{
        shape, rows.data(), w.values(), y.data(), slopes.data(), dx.data_or_null(),
        defers ? kernels::GradientTarget() : w.target(inputs, 1), b.target(inputs, 2)});
    inputs.add(0, dx);
    if (defers) {
      // A copy of x, which might be a parameter that takes its step first.
      const Tensor g = then_relu ? mapped(kernels::ReluGradient{}, slopes, y) : slopes;
      inputs.defer(1, defer_product(shape, g, rows.clone(), w));
    }
  };
  return record("linear", y, {&rows, &w.tensor(), &b.tensor()}, backward);
}

}  // namespace fedengine
