#include <array>
#include <cmath>
#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/cuda/quad.cuh>
#include <fedengine/kernels/random.hpp>

namespace fedengine::kernels::cuda {
namespace {

using Bits = std::array<std::uint32_t, 4>;

// Each of these turns four of x into four of y.

__device__ void apply(const Dropout& op, const Bits& bits, Quad& values) {
  const float scale = 1 / (1 - op.probability);
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i] *= unit_float(bits[i]) >= op.probability ? scale : 0.0F;
}

__device__ void apply(const Bernoulli& /*op*/, const Bits& bits, Quad& values) {
#pragma unroll
  for (int i = 0; i < 4; ++i) values[i] = Bernoulli::sample(values[i], bits[i]);
}

__device__ void apply(const AddNoise& op, const Bits& bits, Quad& values) {
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    const float radius = op.scale * sqrtf(-2 * logf(positive_unit_float(bits[i])));
    const float angle = angle_of(bits[i + 1]);
    values[i] += radius * cosf(angle);
    values[i + 1] += radius * sinf(angle);
  }
}

template <class Op>
void draw(Context& context, const Op& op) {
  for_each(context, op.clients, ceil_div(op.size, 4), [=] __device__(Index client, Index quad) {
    const Index at = client * op.size + 4 * quad;
    const Index left = op.size - 4 * quad;
    Quad values = load(op.x + at, left);
    apply(op, philox(op.keys[client], static_cast<std::uint64_t>(quad), op.stream), values);
    store(op.y + at, values, left);
  });
}

}  // namespace

void provide_random(Backend& backend, Context& context) {
  provide(backend, context, draw<Dropout>, draw<Bernoulli>, draw<AddNoise>);
}

}  // namespace fedengine::kernels::cuda
