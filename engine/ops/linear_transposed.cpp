#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops.hpp>
#include <fedengine/engine/ops/client_weights.hpp>
#include <fedengine/kernels/linear.hpp>

namespace fedengine {

// This is what linear() passes back to its input, so the two kernels swap their parts.
Tensor linear_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  constexpr const char* op = "linear_transposed";
  const Device device = common_device(op, {&x, &weight, &bias});
  if (x.rank() < 1 || weight.rank() < 2 || weight.rank() > 3 || x.size(-1) != weight.size(-2)) {
    throw InputError(
        fmt::format("{}: wanted x [..., inputs] and weight [inputs, outputs], got {} and {}", op,
                    x.shape().str(), weight.shape().str()));
  }
  check_clients(op, x, weight.detach().transpose(-1, -2), bias, 2);

  const Index outputs = weight.size(-1);
  const Tensor rows = x.contiguous();
  const ClientWeights w(weight, {outputs, 1});
  const kernels::LinearShape reversed{.clients = w.clients(),
                                      .batch = x.numel() / x.size(-1) / w.clients(),
                                      .inputs = outputs,
                                      .outputs = x.size(-1)};
  const Tensor y = Tensor::empty(x.shape().slice(0, x.rank() - 1) + Shape{outputs}, device);
  // With no weight's gradient to find, x plays no part.
  device.run(kernels::LinearBackward{
      .shape = reversed, .x = y.data(), .weight = w.values(), .dy = rows.data(), .dx = y.data()});

  const auto backward = [=](const Tensor& dy, const Inputs& inputs) {
    const Tensor slopes = dy.contiguous();
    if (inputs.wants(0)) inputs.add(0, linear(slopes, w.tensor()));
    if (!inputs.wants(1)) return;
    device.run(kernels::LinearBackward{.shape = reversed,
                                       .x = slopes.data(),
                                       .weight = w.values(),
                                       .dy = rows.data(),
                                       .d_weight = w.target(inputs, 1)});
  };
  Tensor product = record(op, y, {&rows, &w.tensor()}, backward);
  if (!bias.defined()) return product;
  const Index clients = w.clients();
  return (product.reshape({clients, -1, outputs}) + bias.reshape({clients, 1, outputs}))
      .reshape(y.shape());
}

}  // namespace fedengine
