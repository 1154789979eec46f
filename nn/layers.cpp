#include <fedengine/engine/ops/noise.hpp>
#include <fedengine/nn/layers.hpp>

namespace fedengine::nn {

Tensor Dropout::forward(const Tensor& x) {
  if (!training()) return x;
  const auto [keys, stream] = next_draw(x.device());
  return dropout(x, probability_, keys, stream);
}

}  // namespace fedengine::nn
