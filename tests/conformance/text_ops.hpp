#pragma once

#include <fedengine/engine/tensor.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {

/// Adds a case that checks an op's gradients by finite differences, on inputs of these shapes.
using AddGradientCase =
    std::function<void(const std::string& name, const std::vector<Shape>& shapes,
                       const std::function<Tensor(const std::vector<Tensor>&)>& op)>;

/// The cases on the whole ops of text: embeddings and recurrent layers.
void add_text_ops(Cases& cases, const AddGradientCase& add_gradient);

}  // namespace fedengine::conformance
