#pragma once

#include <fedengine/engine/ops/linear.hpp>
#include <fedengine/nn/initialize.hpp>
#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// y = x weight^T + bias, from [..., inputs] to [..., outputs].
class Linear final : public Module {
 public:
  Linear(Index inputs, Index outputs, bool bias = true)
      : weight_(add_parameter("weight", default_initial({outputs, inputs}, inputs))),
        bias_(bias ? add_parameter("bias", default_initial({outputs}, inputs)) : Parameter()) {}

  Tensor forward(const Tensor& x) override { return linear(x, weight_, bias_); }
  Tensor forward_then_relu(const Tensor& x) const { return linear(x, weight_, bias_, true); }
  bool is_static() const override { return true; }

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  Parameter weight_;
  Parameter bias_;
};

}  // namespace fedengine::nn
