#include <fmt/format.h>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/pool.hpp>
#include <fedengine/engine/ops/reduce.hpp>
#include <fedengine/kernels/pool.hpp>

namespace fedengine {
namespace {

kernels::PoolShape pool_shape(const char* op, const Tensor& x, Index kernel, Index stride,
                              Index padding) {
  if (kernel < 1 || stride < 1 || padding < 0 || 2 * padding > kernel) {
    throw InputError(
        fmt::format("{}: wanted a kernel and stride from 1, and padding up to half the kernel, got "
                    "{}, {} and {}",
                    op, kernel, stride, padding));
  }
  if (x.rank() != 4 || std::min(x.size(2), x.size(3)) + 2 * padding < kernel) {
    throw InputError(
        fmt::format("{}: wanted [images, channels, height, width] that fill a window of {}, got {}",
                    op, kernel, x.shape().str()));
  }
  return {x.size(0), x.size(2), x.size(3), x.size(1), kernel, stride, padding};
}

Tensor empty_images(const kernels::PoolShape& s, Index height, Index width, Device device) {
  const Shape shape{s.images, s.channels, height, width};
  return Tensor::empty(shape, channels_last_strides(shape), device);
}

}  // namespace

Tensor max_pool2d(const Tensor& x, Index kernel, Index stride, Index padding) {
  const kernels::PoolShape shape = pool_shape("max_pool2d", x, kernel, stride, padding);
  const Device device = x.device();
  const Tensor y = empty_images(shape, shape.out_height(), shape.out_width(), device);
  const Tensor winners = Tensor::empty({y.numel()}, device, DType::int32);
  device.run(kernels::MaxPoolForward{shape, x.channels_last().data(), y.data(),
                                     winners.data<std::int32_t>()});

  return record("max_pool2d", y, {&x}, [=](const Tensor& dy, const Inputs& inputs) {
    const Tensor dx = empty_images(shape, shape.height, shape.width, device);
    device.run(kernels::MaxPoolBackward{shape, winners.data<std::int32_t>(),
                                        dy.channels_last().data(), dx.data()});
    inputs.add(0, dx);
  });
}

Tensor avg_pool2d(const Tensor& x, Index kernel, Index stride, Index padding) {
  const kernels::PoolShape shape = pool_shape("avg_pool2d", x, kernel, stride, padding);
  const Device device = x.device();
  const Tensor y = empty_images(shape, shape.out_height(), shape.out_width(), device);
  device.run(kernels::AveragePoolForward{shape, x.channels_last().data(), y.data()});

  return record("avg_pool2d", y, {&x}, [=](const Tensor& dy, const Inputs& inputs) {
    const Tensor dx = empty_images(shape, shape.height, shape.width, device);
    device.run(kernels::AveragePoolBackward{shape, dy.channels_last().data(), dx.data()});
    inputs.add(0, dx);
  });
}

Tensor global_avg_pool2d(const Tensor& x) {
  if (x.rank() != 4) {
    throw InputError(fmt::format(
        "global_avg_pool2d: wanted [images, channels, height, width], got {}", x.shape().str()));
  }
  if (x.size(2) * x.size(3) == 1) return x.reshape({x.size(0), x.size(1)});
  return mean(x.permute({0, 2, 3, 1}).reshape({x.size(0), -1, x.size(1)}), 1);
}

}  // namespace fedengine
