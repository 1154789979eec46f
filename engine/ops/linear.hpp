#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// y = x weight^T + bias, for x [..., inputs], weight [outputs, inputs] and an optional bias
/// [outputs]; with `then_relu`, max(y, 0) in the same kernel.
///
/// In a cohort, weight and bias have a leading client axis, and x's first axis holds each client's
/// rows in turn.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              bool then_relu = false);

}  // namespace fedengine
