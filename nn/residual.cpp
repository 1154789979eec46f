#include <cmath>
#include <numbers>

#include <fedengine/nn/residual.hpp>

namespace fedengine::nn {

Conv2d resnet_conv(Index channels, Index filters, Index kernel, Index stride) {
  Conv2d conv(channels, filters, kernel, {.stride = stride, .padding = kernel / 2, .bias = false});
  const float variance = 2 / static_cast<float>(filters * kernel * kernel);
  float* weights = conv.weight().data();
  const Index count = conv.weight().numel();
  Random& random = default_random();
  // Box-Muller pairs in float32, since every worker draws ResNet-18's eleven million as it starts.
  for (Index i = 0; i < count; i += 2) {
    const float radius = std::sqrt(-2 * variance * std::log(static_cast<float>(random.uniform())));
    const float angle = random.uniform(0, 2 * std::numbers::pi_v<float>);
    const float sine = std::sin(angle);
    weights[i] = radius * std::cos(angle);
    if (i + 1 < count) weights[i + 1] = radius * sine;
  }
  return conv;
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
