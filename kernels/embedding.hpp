#pragma once

#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// Reads a batch of texts [rows, steps], whose tokens are whole numbers held as floats. Token 0 is
/// padding, and a text ends after its last other token. What is no token (negative, NaN, or 2^24
/// and more) becomes -1.
struct ReadTokens {
  static constexpr std::string_view name = "read_tokens";
  Index rows, steps;
  const float* tokens;
  const std::int32_t* labels;  ///< [rows]; null if `targets` is.
  std::int32_t* ids;           ///< [rows, steps]
  std::int32_t* lengths;       ///< [rows]
  std::int32_t* last;          ///< [rows]: row * steps + length - 1, or -1 for an empty text.
  /// [rows, steps], or null: the token after each, the row's label after its last, then -1.
  std::int32_t* targets;
};

/// Each client looks `count` ids up in its own weight [vocabulary, size].
struct EmbeddingShape {
  Index clients, count, vocabulary, size;
  Index padding;  ///< The id that gets no gradient, or -1.
};

/// y[k, i, :] = weight_k[ids[k, i], :], or NaN for an id outside the vocabulary.
struct EmbeddingForward {
  static constexpr std::string_view name = "embedding_forward";
  EmbeddingShape shape;
  const std::int32_t* ids;
  PerClient weight;
  float* y;
};

/// Row v of the gradient is the sum of dy's rows whose id is v. If the target accumulates, rows
/// that no id names are not touched.
struct EmbeddingBackward {
  static constexpr std::string_view name = "embedding_backward";
  EmbeddingShape shape;
  const std::int32_t* ids;
  const float* dy;
  GradientTarget d_weight;
};

}  // namespace fedengine::kernels
