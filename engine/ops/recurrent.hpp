#pragma once

#include <fedengine/engine/ops/embedding.hpp>
#include <fedengine/kernels/recurrent.hpp>

namespace fedengine {

using kernels::Cell;

/// weight_ih [gates, inputs], weight_hh [gates, hidden], bias_ih [gates] and bias_hh [gates], where
/// an LSTM has four gates for each hidden unit and a tanh cell has one.
using RecurrentWeights = kernels::RecurrentWeights<Tensor>;

/// One layer's state h [rows, steps, hidden] after each step of x [rows, steps, inputs], starting
/// from zero. kernels/recurrent.hpp has the formulas. If the int32 `lengths` [rows] are given, the
/// steps past them are ignored and give zeros.
///
/// In a cohort, the weights have a leading client axis, and x holds each client's rows in turn.
Tensor recurrent(Cell cell, const Tensor& x, const RecurrentWeights& weights,
                 const Tensor& lengths = {});

/// [rows, size]: what x [rows, steps, size] holds at each text's last token, or zeros for an empty
/// text.
Tensor last_step(const Tensor& x, const Tokens& tokens);

}  // namespace fedengine
