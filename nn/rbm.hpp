#pragma once

#include <fedengine/nn/network.hpp>
#include <fedengine/nn/tied_layer.hpp>

namespace fedengine::nn {

struct RbmOptions {
  static constexpr Index max_gibbs_steps = 1000;
  Index gibbs_steps = 1;  ///< The k of CD-k.

  /// Throws InputError if one is out of range.
  void validate() const;
};

/// A restricted Boltzmann machine of binary units, with the energy -a.v - b.h - h.Wv. So forward(v)
/// is P(h | v) and reverse(h) is P(v | h), and P(v) is proportional to exp(-F(v)), where
///
///     F(v) = -a.v - sum of ln(1 + exp(W v + b))
///
/// It learns by contrastive divergence (Hinton, 2002). From the data v0, sampling h and then v, k
/// times, leads to vk. With q = P(h | v), a step of SGD on the mean of F(v0) - F(vk) is
///
///     W += lr mean(q0 v0^T - qk vk^T)      a += lr mean(v0 - vk)      b += lr mean(q0 - qk)
class Rbm final : public TiedLayer {
 public:
  using Options = RbmOptions;

  /// W starts normal, with a deviation of 0.01.
  Rbm(Index visible, Index hidden, const Options& options = {});

  /// F(v), [rows].
  Tensor free_energy(const Tensor& v) const { return free_energy(v, hidden_logits(v)); }

  /// The features are q0, and the losses |v0 - P(v | h)|^2. In training that h is the first sample,
  /// and the objective is the one above. In evaluation h is q0, and there is no objective.
  Assessment assess(const Tensor& v0);

 private:
  Tensor free_energy(const Tensor& v, const Tensor& logits) const;

  Options options_;
};

}  // namespace fedengine::nn
