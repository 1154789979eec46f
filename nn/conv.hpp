#pragma once

#include <fedengine/engine/ops/conv.hpp>
#include <fedengine/nn/initialize.hpp>
#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

struct Conv2dOptions {
  Index stride = 1;
  Index padding = 0;
  bool bias = true;
};

/// A square convolution from [images, channels, height, width] to [images, filters, ...], where
/// each side becomes (side + 2 padding - kernel) / stride + 1.
class Conv2d final : public Module {
 public:
  Conv2d(Index channels, Index filters, Index kernel, const Conv2dOptions& options = {})
      : options_(options) {
    const Index fan_in = channels * kernel * kernel;
    const Tensor weight = default_initial({filters, channels, kernel, kernel}, fan_in);
    weight_ = add_parameter("weight", weight.channels_last());
    if (options.bias) bias_ = add_parameter("bias", default_initial({filters}, fan_in));
  }

  /// Without a bias, and starting from this weight [filters, channels, height, width].
  Conv2d(const Tensor& weight, Index stride, Index padding)
      : options_{stride, padding, false},
        weight_(add_parameter("weight", weight.channels_last())) {}

  Tensor forward(const Tensor& x) override { return forward_then(Epilogue::none, x); }
  Tensor forward_then(Epilogue epilogue, const Tensor& x) const {
    return conv2d(x, weight_, bias_, {options_.stride, options_.padding, epilogue});
  }
  bool is_static() const override { return true; }

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  Conv2dOptions options_;
  Parameter weight_;
  Parameter bias_;
};

}  // namespace fedengine::nn
