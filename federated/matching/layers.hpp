#pragma once

#include <string>
#include <vector>

#include <fedengine/federated/federation.hpp>

namespace fedengine::federated {

/// A model as matching sees it: hidden layers that each feed only later ones, then an output layer.
struct Layers {
  std::vector<nn::PermutationGroup> hidden;
  std::vector<std::string> output;  ///< Its weight and any bias, with a row for each class.
};

/// Throws InputError, with the cause, if the task's model is not of that form.
Layers layers_of(const Task& task);

}  // namespace fedengine::federated
