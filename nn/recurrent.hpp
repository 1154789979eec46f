#pragma once

#include <vector>

#include <fedengine/engine/ops/recurrent.hpp>
#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// Recurrent layers, each reading the states of the one below, from [rows, steps, inputs] to the
/// top layer's [rows, steps, hidden]. Their tensors are named as PyTorch's: weight_ih_l0,
/// weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_ih_l1, ...
class Recurrent : public Module {
 public:
  /// `hidden` has each layer's width.
  Recurrent(Cell cell, Index inputs, const std::vector<Index>& hidden);

  Tensor forward(const Tensor& x) final { return forward(x, {}); }
  /// The steps past the int32 `lengths` [rows] are ignored, and give zeros.
  Tensor forward(Tensor x, const Tensor& lengths) const;
  bool is_static() const final { return true; }

 protected:
  Recurrent(Cell cell, Index inputs, Index hidden, Index layers);

 private:
  Cell cell_;
  std::vector<kernels::RecurrentWeights<Parameter>> layers_;
};

/// (i, f, g, o) = weight_ih x + bias_ih + weight_hh h + bias_hh;
/// c = sigmoid(f) c + sigmoid(i) tanh(g);  h = sigmoid(o) tanh(c)
class Lstm final : public Recurrent {
 public:
  Lstm(Index inputs, Index hidden, Index layers = 1)
      : Recurrent(Cell::lstm, inputs, hidden, layers) {}
};

/// h = tanh(weight_ih x + bias_ih + weight_hh h + bias_hh)
class Rnn final : public Recurrent {
 public:
  Rnn(Index inputs, Index hidden, Index layers = 1)
      : Recurrent(Cell::tanh, inputs, hidden, layers) {}
};

}  // namespace fedengine::nn
