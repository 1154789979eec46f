#pragma once

#include <fedengine/nn/conv.hpp>
#include <fedengine/nn/norm.hpp>
#include <fedengine/nn/sequential.hpp>

namespace fedengine::nn {

/// A ResNet's convolution: no bias, padded by half the kernel, and with normal initial weights of
/// variance 2 / (filters * kernel^2) (He et al., 2015).
Conv2d resnet_conv(Index channels, Index filters, Index kernel, Index stride = 1);

struct ResidualOptions {
  Index stride = 1;
  Index groups = 0;  ///< GroupNorm's, or 0 for BatchNorm.
};

/// The basic block of He et al. (2016), with torchvision's names. Both convolutions are 3x3:
///
///     y = relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x))
///
/// `downsample` is x itself if the shapes allow, and otherwise a 1x1 convolution and a norm.
class ResidualBlock final : public Module {
 public:
  ResidualBlock(Index channels, Index filters, const ResidualOptions& options = {});

  Tensor forward(const Tensor& x) override;
  bool is_static() const override { return true; }

 private:
  Conv2d& conv1_;
  Norm& bn1_;
  Conv2d& conv2_;
  Norm& bn2_;
  Sequential& downsample_;
};

}  // namespace fedengine::nn
