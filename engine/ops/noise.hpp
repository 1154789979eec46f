#pragma once

#include <cstdint>

#include <fedengine/engine/tensor.hpp>

// `keys` (int64) has a random key for each client, and x's first axis holds each client's rows in
// turn. The same key and `stream` give the same draw, so each use takes a stream of its own.
namespace fedengine {

/// Zeroes each element with `probability`, and scales the rest by 1 / (1 - probability). The keys
/// are read again in the backward pass.
Tensor dropout(const Tensor& x, float probability, const Tensor& keys, std::uint64_t stream = 0);

/// 1 with each element's probability, and otherwise 0. It has no gradient.
Tensor bernoulli(const Tensor& probabilities, const Tensor& keys, std::uint64_t stream = 0);

/// x + scale * z, with an independent standard normal z for each element.
Tensor add_noise(const Tensor& x, float scale, const Tensor& keys, std::uint64_t stream = 0);

}  // namespace fedengine
