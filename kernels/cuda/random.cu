#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/cuda/quad.cuh>
#include <fedengine/kernels/random.hpp>

namespace fedengine::kernels::cuda {
namespace {

void dropout(Context& context, const Dropout& op) {
  const float scale = 1 / (1 - op.probability);
  for_each(context, op.clients, ceil_div(op.size, 4), [=] __device__(Index client, Index quad) {
    const auto bits = philox(op.keys[client], static_cast<std::uint64_t>(quad), op.stream);
    const Index at = client * op.size + 4 * quad;
    const Index left = op.size - 4 * quad;
    Quad values = load(op.x + at, left);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] *= unit_float(bits[i]) >= op.probability ? scale : 0.0F;
    store(op.y + at, values, left);
  });
}

}  // namespace

void provide_random(Backend& backend, Context& context) { provide(backend, context, dropout); }

}  // namespace fedengine::kernels::cuda
