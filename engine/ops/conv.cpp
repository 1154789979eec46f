#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/client_weights.hpp>
#include <fedengine/engine/ops/conv.hpp>

namespace fedengine {
namespace {

kernels::ConvShape conv_shape(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  if (x.rank() != 4 || weight.rank() < 4 || weight.rank() > 5 || x.size(1) != weight.size(-3)) {
    throw InputError(fmt::format(
        "conv2d: wanted x [images, channels, height, width] and weight [filters, channels, height, "
        "width], got {} and {}",
        x.shape().str(), weight.shape().str()));
  }
  if (options.stride < 1 || options.padding < 0) {
    throw InputError(fmt::format("conv2d: wanted a stride from 1 and padding from 0, got {} and {}",
                                 options.stride, options.padding));
  }
  const Index clients = weight.rank() == 5 ? weight.size(0) : 1;
  const kernels::ConvShape shape{.clients = clients,
                                 .batch = x.size(0) / clients,
                                 .height = x.size(2),
                                 .width = x.size(3),
                                 .channels = x.size(1),
                                 .filters = weight.size(-4),
                                 .kernel_height = weight.size(-2),
                                 .kernel_width = weight.size(-1),
                                 .stride = options.stride,
                                 .padding = options.padding,
                                 .epilogue = options.epilogue};
  if (shape.height + 2 * shape.padding < shape.kernel_height ||
      shape.width + 2 * shape.padding < shape.kernel_width || shape.y_height() < 1 ||
      shape.y_width() < 1) {
    throw InputError(fmt::format("conv2d: a {}x{} image is too small for a {}x{} kernel{}",
                                 shape.height, shape.width, shape.kernel_height, shape.kernel_width,
                                 shape.pooled() ? " and 2x2 pooling" : ""));
  }
  return shape;
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  const Device device = common_device("conv2d", {&x, &weight, &bias});
  const kernels::ConvShape shape = conv_shape(x, weight, options);
  check_clients("conv2d", x, weight, bias, 4);

  const Tensor images = x.channels_last();
  const ClientWeights w(
      weight, channels_last_strides(weight.shape().slice(weight.rank() - 4, weight.rank())));
  const ClientWeights b(bias, {1});
  const Shape y_shape{x.size(0), shape.filters, shape.y_height(), shape.y_width()};
  const Tensor y = Tensor::empty(y_shape, channels_last_strides(y_shape), device);
  const Tensor winners = shape.pooled() && needs_grad({&x, &weight, &bias})
                             ? Tensor::empty({y.numel()}, device, DType::uint8)
                             : Tensor();
  device.run(kernels::ConvForward{shape, images.data(), w.values(), b.values(), y.data(),
                                  winners.data_or_null<std::uint8_t>()});

  return record("conv2d", y, {&images, &w.tensor(), &b.tensor()},
                [=](const Tensor& dy, const Inputs& inputs) {
                  const Tensor dx = inputs.wants(0) ? Tensor::empty_like(images) : Tensor();
                  device.run(kernels::ConvBackward{shape, images.data(), w.values(), y.data(),
                                                   winners.data_or_null<std::uint8_t>(),
                                                   dy.channels_last().data(), dx.data_or_null(),
                                                   w.target(inputs, 1), b.target(inputs, 2)});
                  inputs.add(0, dx);
                });
}

}  // namespace fedengine
