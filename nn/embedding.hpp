#pragma once

#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// A learned vector for each id: from [rows, ...] ids, int32 or held as floats, to
/// [rows, ..., size]. The vectors start as standard normal draws, but that of the `padding` id, if
/// there is one, is zero and gets no gradient.
class Embedding final : public Module {
 public:
  Embedding(Index vocabulary, Index size, Index padding = -1);

  Tensor forward(const Tensor& x) override;
  bool is_static() const override { return true; }

  const Tensor& weight() const { return weight_; }

 private:
  Parameter weight_;
  Index padding_;
};

}  // namespace fedengine::nn
