#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// [..., rows, depth] times [..., depth, columns]. The leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace fedengine
