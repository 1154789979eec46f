#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/random.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/random.cpp"
#include <hwy/foreach_target.h>
// After it, so that it is compiled for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index chunk = 256;

// Each of these makes `count` of y from as many of x, and a whole chunk of bits.

void apply(const Dropout& op, const std::uint32_t* bits, const float* x, float* y, Index count) {
  const float probability = op.probability;
  const float scale = 1 / (1 - probability);
  for (Index i = 0; i < count; ++i) y[i] = x[i] * (unit_float(bits[i]) >= probability ? scale : 0);
}

void apply(const Bernoulli& /*op*/, const std::uint32_t* bits, const float* x, float* y,
           Index count) {
  for (Index i = 0; i < count; ++i) y[i] = Bernoulli::sample(x[i], bits[i]);
}

void apply(const AddNoise& op, const std::uint32_t* bits, const float* x, float* y, Index count) {
  alignas(64) float uniforms[chunk / 2];
  alignas(64) float angles[chunk / 2];
  alignas(64) float normals[chunk];
  for (Index j = 0; j < chunk / 2; ++j) {
    uniforms[j] = positive_unit_float(bits[2 * j]);
    angles[j] = angle_of(bits[2 * j + 1]);
  }
  for (Index j = 0; 2 * j < count; j += lanes) {
    const Vector radius = hn::Sqrt(hn::Mul(splat(-2), hn::Log(Floats(), load(uniforms + j))));
    const Vector angle = load(angles + j);
    hn::StoreInterleaved2(hn::Mul(radius, hn::Cos(Floats(), angle)),
                          hn::Mul(radius, hn::Sin(Floats(), angle)), Floats(), normals + 2 * j);
  }
  const float scale = op.scale;
  for (Index i = 0; i < count; ++i) y[i] = x[i] + scale * normals[i];
}

// Up to `chunk` of a client's elements, from number `first` on.
template <class Op>
void draw_chunk(const Op& op, Index client, Index first) {
  const std::uint64_t key = op.keys[client];
  const std::uint64_t stream = op.stream;
  alignas(64) std::uint32_t bits[chunk];
  for (Index i = 0; i < chunk / 4; ++i) {
    const auto block = philox(key, first / 4 + i, stream);
    FEDENGINE_UNROLL for (int j = 0; j < 4; ++j) bits[4 * i + j] = block[j];
  }
  const Index at = client * op.size + first;
  apply(op, bits, op.x + at, op.y + at, std::min(chunk, op.size - first));
}

template <class Op>
void draw(const Op& op) {
  const Index chunks = ceil_div(op.size, chunk);
  parallel_ranges(op.clients * chunks, op.clients * op.size * 2, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile)
      draw_chunk(op, tile / chunks, tile % chunks * chunk);
  });
}

}  // namespace

void provide_random(Backend& backend) {
  backend.provide<Dropout>(draw<Dropout>);
  backend.provide<Bernoulli>(draw<Bernoulli>);
  backend.provide<AddNoise>(draw<AddNoise>);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
