#pragma once

#include <span>

#include <fedengine/nn/network.hpp>
#include <fedengine/nn/tied_layer.hpp>

namespace fedengine::nn {

struct AutoencoderOptions {
  double corruption = 0;   ///< The chance that an input is zeroed in training.
  double sparsity = 0.05;  ///< The mean activation, rho, that the penalty aims for.
  double sparsity_weight = 0;

  /// Throws InputError if one is out of range.
  void validate() const;
};

/// An autoencoder with tied weights. It rebuilds v from a corrupted copy (Vincent et al., 2008),
/// and may be held to a sparse code (Ng, 2011):
///
///     code = forward(corrupted v)        r = reverse(code)
///     loss = -sum of v ln r + (1 - v) ln(1 - r)
///     objective = mean loss + sparsity_weight * sum of KL(rho, a unit's mean code)
///     KL(p, q) = p ln(p / q) + (1 - p) ln((1 - p) / (1 - q))
class Autoencoder final : public TiedLayer {
 public:
  using Options = AutoencoderOptions;

  /// W starts uniform within 4 sqrt(6 / (visible + hidden)) of zero, Glorot's range for sigmoids.
  Autoencoder(Index visible, Index hidden, const Options& options = {});

  /// In evaluation nothing is corrupted. A deep autoencoder has `inner` layers, which lead on to
  /// the code and back. The features are what this layer rebuilds v from.
  Assessment assess(const Tensor& v, std::span<Autoencoder* const> inner = {});

 private:
  Tensor corrupted(const Tensor& v) const;
  Tensor sparsity_penalty(const Tensor& code) const;

  Options options_;
};

}  // namespace fedengine::nn
