#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// A batch of texts, as int32 tensors.
struct Tokens {
  Tensor ids;      ///< [rows, steps]; -1 for what is no token.
  Tensor lengths;  ///< [rows]
  Tensor last;     ///< [rows]: where each text's last token is in rows * steps, or -1.
  Tensor targets;  ///< [rows, steps]: the token after each, the label after the last, then -1.
};

/// Reads texts [rows, steps] on their device. They are whole numbers held as floats, padded at the
/// end with zeros. There are targets only if the int32 `labels` [rows] are given.
Tokens read_tokens(const Tensor& texts, const Tensor& labels = {});

/// y[..., :] = weight[ids[...], :] for int32 ids and weight [vocabulary, size]. An id outside the
/// vocabulary gives NaN. Row `padding` gets no gradient.
///
/// In a cohort, weight has a leading client axis, and the ids' first axis holds each client's rows
/// in turn.
Tensor embedding(const Tensor& ids, const Tensor& weight, Index padding = -1);

}  // namespace fedengine
