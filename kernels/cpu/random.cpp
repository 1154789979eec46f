#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/random.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/random.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index chunk = 256;

// Up to `chunk` of a client's elements, from number `first` on.
void drop_chunk(const Dropout& op, Index client, Index first) {
  const Index count = std::min(chunk, op.size - first);
  const std::uint64_t key = op.keys[client];
  const std::uint64_t stream = op.stream;
  alignas(64) std::uint32_t bits[chunk];
  for (Index i = 0; i < chunk / 4; ++i) {
    const auto block = philox(key, first / 4 + i, stream);
    FEDENGINE_UNROLL for (int j = 0; j < 4; ++j) bits[4 * i + j] = block[j];
  }
  const float probability = op.probability;
  const float scale = 1 / (1 - probability);
  const float* x = op.x + client * op.size + first;
  float* y = op.y + client * op.size + first;
  for (Index i = 0; i < count; ++i) y[i] = x[i] * (unit_float(bits[i]) >= probability ? scale : 0);
}

void dropout(const Dropout& op) {
  const Index chunks = ceil_div(op.size, chunk);
  parallel_ranges(op.clients * chunks, op.clients * op.size * 2, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile)
      drop_chunk(op, tile / chunks, tile % chunks * chunk);
  });
}

}  // namespace

void provide_random(Backend& backend) { backend.provide<Dropout>(dropout); }

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
