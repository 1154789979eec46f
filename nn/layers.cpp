#include <fedengine/engine/ops/dropout.hpp>
#include <fedengine/nn/layers.hpp>

namespace fedengine::nn {

Tensor Dropout::forward(const Tensor& x) {
  if (!training()) return x;
  if (Step* step = current_step()) return dropout(x, probability_, step->keys, step->draws++);
  const std::vector key{default_random().bits64()};
  return dropout(x, probability_, Tensor::from(key, {1}, x.device()));
}

}  // namespace fedengine::nn
