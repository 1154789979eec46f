#pragma once

#include <string>
#include <vector>

#include <fedengine/federated/federation.hpp>

namespace fedengine::federated {

/// What FedMA merges and freezes in one go: one group, or the fixed groups of one stage number.
struct Stage {
  nn::PermutationGroup::Kind kind;
  std::vector<Index> groups;  ///< By their place in the model's list.
  /// Their producers, and a recurrent group's followers. Other followers are averaged at the end.
  std::vector<std::string> tensors;
};

/// A model as matching sees it: stages that each feed only later ones, and what is left after them.
struct Layers {
  std::vector<nn::PermutationGroup> groups;  ///< At the architecture's own widths.
  std::vector<Stage> stages;
  std::vector<std::string> output;  ///< A classifier's last weight and bias, with a row a class.
  std::vector<std::string> others;  ///< The other learned tensors, such as a decoder's.
  std::vector<std::string> statistics;
  Index numbers = 0;        ///< The model's size.
  bool pretrained = false;  ///< Some layers are trained before round 1.
};

/// The model's groups as FedMA treats them. If one has no consumer, the model reads its units back
/// through their own weights, as an RBM does. Then no zeros can silence the units that other
/// clients add, so each layer is fixed, in a stage of its own.
std::vector<nn::PermutationGroup> groups_of(const nn::Network& model);

/// Throws InputError, with the cause, if the task's model is not of that form.
Layers layers_of(const Task& task);

}  // namespace fedengine::federated
