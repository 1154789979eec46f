#pragma once

#include <fedengine/engine/ops/pool.hpp>
#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// The mean of each square window of [images, channels, height, width]. Padding counts as zeros.
class AvgPool2d final : public Module {
 public:
  explicit AvgPool2d(Index kernel) : AvgPool2d(kernel, kernel) {}
  AvgPool2d(Index kernel, Index stride, Index padding = 0)
      : kernel_(kernel), stride_(stride), padding_(padding) {}

  Tensor forward(const Tensor& x) override { return avg_pool2d(x, kernel_, stride_, padding_); }
  bool is_static() const override { return true; }

 private:
  Index kernel_, stride_, padding_;
};

/// The mean of each channel: from [images, channels, height, width] to [images, channels].
class GlobalAvgPool2d final : public Module {
 public:
  Tensor forward(const Tensor& x) override { return global_avg_pool2d(x); }
  bool is_static() const override { return true; }
};

}  // namespace fedengine::nn
