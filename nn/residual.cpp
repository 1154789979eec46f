#include <cmath>

#include <fedengine/nn/residual.hpp>

namespace fedengine::nn {

Conv2d resnet_conv(Index channels, Index filters, Index kernel, Index stride) {
  const float deviation = std::sqrt(2 / static_cast<float>(filters * kernel * kernel));
  const Tensor weight = normal_initial({filters, kernel, kernel, channels}, deviation);
  return {weight.permute({0, 3, 1, 2}), stride, kernel / 2};
}

ResidualBlock::ResidualBlock(Index channels, Index filters, const ResidualOptions& options)
    : conv1_(add_module("conv1", resnet_conv(channels, filters, 3, options.stride))),
      bn1_(add_module("bn1", Norm(filters, options.groups))),
      conv2_(add_module("conv2", resnet_conv(filters, filters, 3))),
      bn2_(add_module("bn2", Norm(filters, options.groups))),
      downsample_(add_module("downsample", Sequential())) {
  if (options.stride == 1 && channels == filters) return;
  downsample_.add(resnet_conv(channels, filters, 1, options.stride));
  downsample_.add(Norm(filters, options.groups));
}

Tensor ResidualBlock::forward(const Tensor& x) {
  const Tensor inner = bn1_.forward_then_relu(conv1_(x));
  return bn2_.forward_then_relu(conv2_(inner), downsample_(x));
}

}  // namespace fedengine::nn
