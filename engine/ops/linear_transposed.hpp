#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// y = x weight + bias, for x [..., inputs], weight [inputs, outputs] and an optional bias
/// [outputs]. It goes back through a weight of linear(), without a transposed copy. A cohort's
/// tensors are as for linear().
Tensor linear_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace fedengine
