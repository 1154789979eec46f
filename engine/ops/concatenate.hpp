#pragma once

#include <vector>

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// The parts one after another along `axis`, in a new row-major tensor, as torch.cat gives them.
/// Their sizes must agree on every other axis.
Tensor concatenate(const std::vector<Tensor>& parts, int axis);

}  // namespace fedengine
