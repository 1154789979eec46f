#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <fedengine/nn/module.hpp>
#include <fedengine/nn/permutation.hpp>

namespace fedengine::nn {

/// What a network makes of a batch.
struct Assessment {
  Tensor features;   ///< As Network::features() gives them.
  Tensor losses;     ///< [rows]: each sample's loss, as it is reported.
  Tensor objective;  ///< [clients]: what training minimises, if that is not the mean of `losses`.
};

/// A whole model, with its loss. It has two parts because MOON contrasts what is between them.
class Network : public Module {
 public:
  /// What the last layer reads: [rows, features].
  virtual Tensor features(const Tensor& x) = 0;
  /// The last layer: a logit for each class, [rows, classes], if it classifies().
  virtual Tensor head(const Tensor& features) = 0;
  Tensor forward(const Tensor& x) final { return head(features(x)); }

  /// By default, the cross-entropy of the int32 `labels`, which are -1 for padding. `correct`
  /// [rows], if it is given, receives how right each prediction is, from 0 to 1.
  virtual Assessment assess(const Tensor& x, const Tensor& labels, const Tensor& correct);
  /// False for one that learns to rebuild its input. It has no accuracy.
  virtual bool classifies() const { return true; }

  /// How many layers are trained one at a time, without labels, before the whole is.
  virtual Index pretrained_layers() const { return 0; }
  /// The loss of one of those. It gives no other layer a gradient.
  virtual Assessment assess_layer(Index layer, const Tensor& x);

  /// One for each of the architecture's widths, from the input on. FedMA needs them.
  virtual std::vector<PermutationGroup> permutation_groups() const { return {}; }
};

/// How many units each hidden layer has.
using Widths = std::vector<Index>;

/// A way to make a model, at its usual widths or at the wider ones that FedMA arrives at.
struct Architecture {
  std::string name;
  Widths widths;
  /// Draws its initial weights from default_random(). Several threads may call it at once.
  std::function<std::unique_ptr<Network>(const Widths&)> build;
};

}  // namespace fedengine::nn
