#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/client_weights.hpp>
#include <fedengine/engine/ops/linear.hpp>
#include <fedengine/kernels/linear.hpp>

namespace fedengine {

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

  return record(
      "linear", y, {&rows, &w.tensor(), &b.tensor()}, [=](const Tensor& dy, const Inputs& inputs) {
        const Tensor dx = inputs.wants(0) ? Tensor::empty(rows.shape(), device) : Tensor();
        device.run(kernels::LinearBackward{shape, rows.data(), w.values(), y.data(),
                                           dy.contiguous().data(), dx.data_or_null(),
                                           w.target(inputs, 1), b.target(inputs, 2)});
        inputs.add(0, dx);
      });
}

}  // namespace fedengine
