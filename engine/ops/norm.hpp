#pragma once

#include <fedengine/engine/tensor.hpp>

// Normalisation of x [rows, channels, ...], such as [rows, features] or images:
//
//     y = (x - mean) / sqrt(variance + epsilon) * weight + bias
//
// The weight and the bias are [channels]. In a cohort they, and any running statistics, have a
// leading client axis, and x holds each client's rows in turn. The result is channels-last in
// memory, and x is copied unless it is too.
namespace fedengine {

struct NormOptions {
  Tensor residual;    ///< If defined, it is shaped like x, and added to y in the same kernel.
  bool relu = false;  ///< Comes last, also in that kernel.
  float epsilon = 1e-5F;
};

/// What BatchNorm needs beyond its weights.
struct BatchStatistics {
  Tensor running_mean, running_variance;  ///< Shaped like the weight, and written in place.
  /// Training measures the batch, and moves the running statistics towards what it finds by the
  /// share `momentum`. Evaluation uses them instead.
  bool training = true;
  float momentum = 0.1F;
  /// If defined, int32 [clients]: how many of each client's rows are not padding. The others affect
  /// nothing, and their outputs and gradients are zero.
  Tensor rows;
};

/// PyTorch's batch_norm: each channel has one mean and variance over all of a client's rows.
/// Training on one value a channel gives the bias, and leaves the running statistics alone.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const BatchStatistics& statistics, const NormOptions& options = {});

/// PyTorch's group_norm: each row has a mean and a variance for each of `groups` runs of channels.
Tensor group_norm(const Tensor& x, Index groups, const Tensor& weight, const Tensor& bias,
                  const NormOptions& options = {});

}  // namespace fedengine
