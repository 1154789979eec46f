#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/embedding.hpp>
#include <fedengine/nn/embedding.hpp>
#include <fedengine/nn/initialize.hpp>

namespace fedengine::nn {
namespace {

Tensor initial_vectors(Index vocabulary, Index size, Index padding) {
  if (padding < -1 || padding >= vocabulary) {
    throw InputError(
        fmt::format("Embedding: wanted a padding id below {}, or -1, got {}", vocabulary, padding));
  }
  Tensor weight = normal_initial({vocabulary, size}, 1);
  if (padding >= 0) weight.select(0, padding).fill(0);
  return weight;
}

}  // namespace

Embedding::Embedding(Index vocabulary, Index size, Index padding)
    : weight_(add_parameter("weight", initial_vectors(vocabulary, size, padding))),
      padding_(padding) {}

Tensor Embedding::forward(const Tensor& x) {
  if (x.dtype() != DType::float32) return embedding(x, weight_, padding_);
  return embedding(read_tokens(x.reshape({x.size(0), -1})).ids.reshape(x.shape()), weight_,
                   padding_);
}

}  // namespace fedengine::nn
