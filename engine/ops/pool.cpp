#include <fmt/format.h>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/pool.hpp>
#include <fedengine/kernels/pool.hpp>

namespace fedengine {

Tensor max_pool2d(const Tensor& x, Index kernel, Index stride, Index padding) {
  if (kernel < 1 || stride < 1 || padding < 0 || 2 * padding > kernel) {
    throw InputError(fmt::format(
        "max_pool2d: wanted a kernel and stride from 1, and padding up to half the kernel, got {}, "
        "{} and {}",
        kernel, stride, padding));
  }
  if (x.rank() != 4 || std::min(x.size(2), x.size(3)) + 2 * padding < kernel) {
    throw InputError(fmt::format(
        "max_pool2d: wanted [images, channels, height, width] that fill a window of {}, got {}",
        kernel, x.shape().str()));
  }
  const Device device = x.device();
  const kernels::PoolShape shape{x.size(0), x.size(2), x.size(3), x.size(1),
                                 kernel,    stride,    padding};
  const Shape y_shape{shape.images, shape.channels, shape.out_height(), shape.out_width()};
  const Tensor y = Tensor::empty(y_shape, channels_last_strides(y_shape), device);
  const Tensor winners = Tensor::empty({y.numel()}, device, DType::int32);
  device.run(kernels::MaxPoolForward{shape, x.channels_last().data(), y.data(),
                                     winners.data<std::int32_t>()});

  return record("max_pool2d", y, {&x},
                [=, x_shape = x.shape()](const Tensor& dy, const Inputs& inputs) {
                  const Tensor dx = Tensor::empty(x_shape, channels_last_strides(x_shape), device);
                  device.run(kernels::MaxPoolBackward{shape, winners.data<std::int32_t>(),
                                                      dy.channels_last().data(), dx.data()});
                  inputs.add(0, dx);
                });
}

}  // namespace fedengine
