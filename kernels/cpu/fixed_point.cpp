#include <bit>

#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/fixed_point.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/fixed_point.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

bool all_below(const float* values, Index count, float bound) {
  auto below = hn::FirstN(Floats(), lanes);
  for (Index i = 0; i < count; i += lanes)
    below = hn::And(below, hn::Lt(hn::Abs(load(values + i, count - i)), splat(bound)));
  return hn::AllTrue(Floats(), below);
}

// Beside 1.5 * 2^52, a term below 2^51 is rounded to an integer, which is left in the low bits.
// AVX2 has no instruction for that conversion.
void add_small(const float* values, Index count, double weight, std::int64_t* sum) {
  constexpr double shift = 0x1.8p52;
#pragma omp simd
  for (Index i = 0; i < count; ++i) {
    sum[i] += std::bit_cast<std::int64_t>(values[i] * weight + shift) -
              std::bit_cast<std::int64_t>(shift);
  }
}

void add_fixed_point(const AddFixedPoint& op) {
  constexpr Index block = 512;
  for (Index client = 0; client < op.clients; ++client) {
    const double weight = op.weights[client] * fixed_point_one;
    const auto small =
        static_cast<float>(std::min<double>(0x1p50 / std::abs(weight), fixed_point_limit));
    for (Index first = 0; first < op.size; first += block) {
      const float* values = op.values.of(client) + first;
      const Index count = std::min(block, op.size - first);
      if (all_below(values, count, small)) {
        add_small(values, count, weight, op.sum + first);
        continue;
      }
      for (Index i = 0; i < count; ++i) {
        if (std::abs(values[i]) < fixed_point_limit) {
          op.sum[first + i] += std::llrint(values[i] * weight);
        } else {
          op.faults[client] = 1;
        }
      }
    }
  }
}

void merge_fixed_point(const MergeFixedPoint& op) {
  for (Index i = 0, size = op.size; i < size; ++i) op.sum[i] += op.other[i];
}

void read_fixed_point(const ReadFixedPoint& op) {
  for (Index i = 0; i < op.size; ++i) {
    op.y[i] = static_cast<float>(static_cast<double>(op.sum[i]) / fixed_point_one);
  }
}

}  // namespace

void provide_fixed_point(Backend& backend) {
  backend.provide<AddFixedPoint>(add_fixed_point);
  backend.provide<MergeFixedPoint>(merge_fixed_point);
  backend.provide<ReadFixedPoint>(read_fixed_point);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
