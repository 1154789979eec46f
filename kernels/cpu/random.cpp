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

// A chunk of philox(key, counter, stream), from counter `first` on. Each 32-bit word has a 64-bit
// lane, whose upper half is ignored. Left to itself, the compiler packs and unpacks them each
// round.
void fill_with_philox(std::uint64_t key, std::uint64_t first, std::uint64_t stream,
                      std::uint32_t* bits) {
  using Wide = hn::ScalableTag<std::uint64_t>;
  using Words = hn::Vec<Wide>;
  const auto all = [](std::uint64_t word) HWY_ATTR { return hn::Set(Wide(), word); };
  const auto times = [](Words words, std::uint32_t factor) HWY_ATTR {
    const hn::ScalableTag<std::uint32_t> narrow;
    return hn::MulEven(hn::BitCast(narrow, words), hn::Set(narrow, factor));
  };
  const auto join = [&](Words low, Words high) HWY_ATTR {
    return hn::Or(hn::And(low, all(0xFFFFFFFF)), hn::ShiftLeft<32>(high));
  };
  alignas(64) std::uint64_t pairs[chunk / 2];
  for (Index i = 0; i < chunk / 4; i += hn::MaxLanes(Wide())) {
    Words c0 = hn::Add(all(first + i), hn::Iota(Wide(), 0));
    Words c1 = hn::ShiftRight<32>(c0);
    Words c2 = all(stream);
    Words c3 = all(stream >> 32);
    FEDENGINE_UNROLL for (std::uint64_t round = 0; round < philox_rounds; ++round) {
      const Words p0 = times(c0, philox_factor0);
      const Words p1 = times(c2, philox_factor1);
      c0 = hn::Xor(hn::ShiftRight<32>(p1), hn::Xor(c1, all(key + round * philox_key_step0)));
      c2 =
          hn::Xor(hn::ShiftRight<32>(p0), hn::Xor(c3, all((key >> 32) + round * philox_key_step1)));
      c1 = p1;
      c3 = p0;
    }
    hn::StoreInterleaved2(join(c0, c1), join(c2, c3), Wide(), pairs + 2 * i);
  }
  std::memcpy(bits, pairs, sizeof(pairs));
}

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
  alignas(64) std::uint32_t bits[chunk];
  fill_with_philox(op.keys[client], first / 4, op.stream, bits);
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
