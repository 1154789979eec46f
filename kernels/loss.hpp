#pragma once

#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// For each row of logits [rows, classes]: loss = logsumexp(logits) - logits[label], and its
/// gradient, softmax(logits) - onehot(label). A negative label marks padding and gives zeros; one
/// past the last class gives NaN.
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  Index rows, classes;
  const float* logits;
  const std::int32_t* labels;
  float* losses;    ///< [rows]
  float* gradient;  ///< [rows, classes], or null.
  float* correct;   ///< [rows], or null: 1 if the label is the first largest logit, else 0.
};

/// PyTorch's floor under each norm in a cosine.
inline constexpr float cosine_epsilon = 1e-8F;

/// For each row of a and b [rows, size]: cosine = a.b / (A B), where A = max(|a|, cosine_epsilon)
/// and likewise B.
struct CosineForward {
  static constexpr std::string_view name = "cosine_forward";
  Index rows, size;
  const float* a;
  const float* b;
  float* cosine;
};

/// da = d_cosine * (b / (A B) - cosine * a / (A |a|)), the last term being zero where |a| is.
struct CosineBackward {
  static constexpr std::string_view name = "cosine_backward";
  Index rows, size;
  const float* a;
  const float* b;
  const float* d_cosine;
  float* da;
};

}  // namespace fedengine::kernels
