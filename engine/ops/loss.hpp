#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// logsumexp(logits) - logits[label] for each row of logits [rows, classes], with int32 labels
/// [rows]. A negative label marks padding, whose loss is 0, and one past the last class gives NaN.
/// If `correct` [rows] is given, it receives 1 where the label has the largest logit, else 0.
Tensor cross_entropy_rows(const Tensor& logits, const Tensor& labels, const Tensor& correct = {});

/// The mean of cross_entropy_rows() over all rows. For padded ones, use batch_mean() on that.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);

// These compare x with a `target` of the same shape, and give the mean over all elements. Their
// _rows forms give [rows], the mean over each row of x [rows, ...].

/// (x - target)^2
Tensor mse_loss(const Tensor& x, const Tensor& target);
Tensor mse_loss_rows(const Tensor& x, const Tensor& target);

/// -target ln x - (1 - target) ln(1 - x), for x from 0 to 1; others give NaN. As in PyTorch, each
/// logarithm is at least -100, and the gradient is (x - target) / max(x (1 - x), 1e-12).
Tensor binary_cross_entropy(const Tensor& x, const Tensor& target);
Tensor binary_cross_entropy_rows(const Tensor& x, const Tensor& target);

/// binary_cross_entropy(sigmoid(x), target), as ln(1 + exp(x)) - target x, which needs no clamp.
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target);
Tensor binary_cross_entropy_with_logits_rows(const Tensor& x, const Tensor& target);

/// The cosine of the angle between corresponding rows of a and b [..., size], by PyTorch's formula.
Tensor cosine_similarity(const Tensor& a, const Tensor& b);

}  // namespace fedengine
