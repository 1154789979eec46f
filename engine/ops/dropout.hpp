#pragma once

#include <cstdint>

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// Zeroes each element with `probability`, and scales the rest by 1 / (1 - probability).
///
/// `keys` (int64) has a random key for each client, and x's first axis holds each client's rows in
/// turn. The same key and `stream` give the same mask, so layers take a stream each. The keys are
/// read again in the backward pass.
Tensor dropout(const Tensor& x, float probability, const Tensor& keys, std::uint64_t stream = 0);

}  // namespace fedengine
