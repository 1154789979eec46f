#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// An axis of a named tensor along which a group's units lie, each `block` elements long.
struct UnitAxis {
  std::string tensor;
  int axis = 0;
  Index block = 1;
};

/// Hidden units that can be put in any order without changing what the model computes, as long as
/// all of these axes move together.
struct PermutationGroup {
  Index units = 0;
  std::vector<UnitAxis> producers;  ///< What computes the units: weights, then bias.
  std::vector<UnitAxis> consumers;  ///< The weights that read them.
};

/// A model that gives a logit for each class, in two parts because MOON contrasts what is between.
class Classifier : public Module {
 public:
  /// What the last layer reads: [rows, features].
  virtual Tensor features(const Tensor& x) = 0;
  /// The last layer: [rows, classes].
  virtual Tensor head(const Tensor& features) = 0;
  Tensor forward(const Tensor& x) final { return head(features(x)); }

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
  std::function<std::unique_ptr<Classifier>(const Widths&)> build;
};

}  // namespace fedengine::nn
