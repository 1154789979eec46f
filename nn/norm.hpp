#pragma once

#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// Normalises [rows, channels, ...], then scales and shifts each channel (engine/ops/norm.hpp). It
/// is a GroupNorm with this many `groups`, or with none a BatchNorm.
class Norm : public Module {
 public:
  Norm(Index channels, Index groups);

  Tensor forward(const Tensor& x) final { return apply(x, {}, false); }
  /// relu(forward(x) + residual) in one kernel. The residual may be undefined.
  Tensor forward_then_relu(const Tensor& x, const Tensor& residual = {}) const {
    return apply(x, residual, true);
  }
  bool is_static() const final { return true; }

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  /// These two are undefined in a GroupNorm.
  const Tensor& running_mean() const { return running_mean_; }
  const Tensor& running_variance() const { return running_variance_; }

 private:
  Tensor apply(const Tensor& x, const Tensor& residual, bool relu) const;

  Index groups_;
  Parameter weight_, bias_;
  Parameter running_mean_, running_variance_;
};

/// PyTorch's BatchNorm1d and BatchNorm2d. In a cohort's step it ignores the rows that are padding,
/// so it refuses an input whose first axis is no longer the batch's rows.
class BatchNorm final : public Norm {
 public:
  explicit BatchNorm(Index channels) : Norm(channels, 0) {}
};

/// PyTorch's GroupNorm.
class GroupNorm final : public Norm {
 public:
  GroupNorm(Index groups, Index channels);
};

}  // namespace fedengine::nn
