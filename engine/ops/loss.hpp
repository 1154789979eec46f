#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// logsumexp(logits) - logits[label] for each row of logits [rows, classes], with int32 labels
/// [rows]. A negative label marks padding, whose loss is 0, and one past the last class gives NaN.
/// If `correct` [rows] is given, it receives 1 where the label has the largest logit, else 0.
Tensor cross_entropy_rows(const Tensor& logits, const Tensor& labels, const Tensor& correct = {});

/// The mean of cross_entropy_rows() over all rows. For padded ones, use batch_mean() on that.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);

/// The cosine of the angle between corresponding rows of a and b [..., size], by PyTorch's formula.
Tensor cosine_similarity(const Tensor& a, const Tensor& b);

}  // namespace fedengine
