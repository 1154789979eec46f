#pragma once

#include <cstdint>
#include <vector>

#include <fedengine/nn/linear.hpp>
#include <fedengine/nn/network.hpp>

namespace fedengine::nn {

/// What each layer of a TanhNetwork reads, the last included.
enum class Connections : std::uint8_t {
  adjacent,  ///< The layer before it.
  bridged,   ///< The inputs and then every earlier layer, in order.
};

/// Dense layers of tanh units, then a linear one to the classes. Their tensors are named
/// fc1.weight, fc1.bias, fc2.weight, ... Samples of any shape are flattened.
class TanhNetwork final : public Network {
 public:
  TanhNetwork(Index inputs, Widths widths, Index classes, Connections connections);

  /// Its size, without building it.
  static double count_parameters(Index inputs, const Widths& widths, Index classes,
                                 Connections connections);

  Tensor features(const Tensor& x) override;
  Tensor head(const Tensor& features) override { return (*layers_.back())(features); }
  bool is_static() const override { return true; }
  std::vector<PermutationGroup> permutation_groups() const override;

 private:
  Index inputs_;
  Widths widths_;
  bool bridged_;
  std::vector<Linear*> layers_;
};

}  // namespace fedengine::nn
