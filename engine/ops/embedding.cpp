#include <fmt/format.h>

#include <limits>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/client_weights.hpp>
#include <fedengine/engine/ops/embedding.hpp>
#include <fedengine/kernels/embedding.hpp>

namespace fedengine {

Tokens read_tokens(const Tensor& texts, const Tensor& labels) {
  const Device device = common_device("read_tokens", {&texts, &labels});
  if (texts.rank() != 2 || texts.numel() > std::numeric_limits<std::int32_t>::max()) {
    throw InputError(
        fmt::format("read_tokens: wanted texts [rows, steps] of under 2^31 tokens, got {}",
                    texts.shape().str()));
  }
  const Shape rows{texts.size(0)};
  if (labels.defined() && labels.shape() != rows) {
    throw InputError(fmt::format("read_tokens: wanted labels of shape {}, got {}", rows.str(),
                                 labels.shape().str()));
  }
  const auto integers = [&](const Shape& shape) {
    return Tensor::empty(shape, device, DType::int32);
  };
  Tokens tokens{integers(texts.shape()), integers(rows), integers(rows),
                labels.defined() ? integers(texts.shape()) : Tensor()};
  const Tensor ends = labels.defined() ? labels.contiguous() : Tensor();
  device.run(kernels::ReadTokens{
      texts.size(0), texts.size(1), texts.contiguous().data(), ends.data_or_null<std::int32_t>(),
      tokens.ids.data<std::int32_t>(), tokens.lengths.data<std::int32_t>(),
      tokens.last.data<std::int32_t>(), tokens.targets.data_or_null<std::int32_t>()});
  return tokens;
}

Tensor embedding(const Tensor& ids, const Tensor& weight, Index padding) {
  const Device device = common_device("embedding", {&ids, &weight});
  if (ids.rank() < 1 || weight.rank() < 2 || weight.rank() > 3) {
    throw InputError(fmt::format(
        "embedding: wanted ids [rows, ...] and weight [vocabulary, size], got {} and {}",
        ids.shape().str(), weight.shape().str()));
  }
  if (padding < -1 || padding >= weight.size(-2)) {
    throw InputError(fmt::format("embedding: wanted a padding id below {}, or -1, got {}",
                                 weight.size(-2), padding));
  }
  const ClientWeights w(weight, {weight.size(-1), 1});
  if (ids.size(0) % w.clients() != 0) {
    throw InputError(fmt::format("embedding: {} clients cannot share ids of shape {}", w.clients(),
                                 ids.shape().str()));
  }

  const Tensor rows = ids.contiguous();
  const kernels::EmbeddingShape shape{.clients = w.clients(),
                                      .count = ids.numel() / w.clients(),
                                      .vocabulary = weight.size(-2),
                                      .size = weight.size(-1),
                                      .padding = padding};
  const Tensor y = Tensor::empty(ids.shape() + Shape{shape.size}, device);
  device.run(kernels::EmbeddingForward{shape, rows.data<std::int32_t>(), w.values(), y.data()});
  return record("embedding", y, {&w.tensor()}, [=](const Tensor& dy, const Inputs& inputs) {
    device.run(kernels::EmbeddingBackward{shape, rows.data<std::int32_t>(), dy.contiguous().data(),
                                          w.target(inputs, 0)});
  });
}

}  // namespace fedengine
