#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/trimmed_mean.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/trimmed_mean.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index width = 32;  // Columns sorted at once.

HWY_INLINE void put_in_order(float* low, float* high) {
  FEDENGINE_UNROLL for (Index j = 0; j < width; j += lanes) {
    const Vector a = load(low + j);
    const Vector b = load(high + j);
    store(hn::Min(a, b), low + j);
    store(hn::Max(a, b), high + j);
  }
}

// Batcher's merge exchange. Its comparisons do not depend on the values, so each lane can sort a
// column of its own.
void sort_columns(float* block, Index rows) {
  Index top = 1;
  while (2 * top < rows) top *= 2;
  for (Index bit = top; bit > 0; bit /= 2) {
    for (Index span = 2 * top; span > bit; span /= 2) {
      const Index distance = span > top ? bit : span - bit;
      const Index wanted = span > top ? 0 : bit;
      for (Index i = 0; i + distance < rows; ++i) {
        if ((i & bit) == wanted) put_in_order(block + i * width, block + (i + distance) * width);
      }
    }
  }
}

void trim_columns(const TrimmedMean& op, Index first, float* block) {
  const Index count = std::min(width, op.size - first);
  Vector sums[width / lanes];
  for (Vector& sum : sums) sum = zero();
  for (Index i = 0; i < op.rows; ++i) {
    for (Index j = 0; j < width; j += lanes) {
      const Vector v = j < count ? load(op.x + i * op.size + first + j, count - j) : zero();
      store(v, block + i * width + j);
      // Zero, unless v is not finite. Sorting would lose a NaN.
      sums[j / lanes] = hn::MulAdd(v, zero(), sums[j / lanes]);
    }
  }
  sort_columns(block, op.rows);
  const Vector kept = splat(static_cast<float>(op.rows - 2 * op.trim));
  for (Index j = 0; j < count; j += lanes) {
    Vector sum = sums[j / lanes];
    for (Index i = op.trim; i < op.rows - op.trim; ++i)
      sum = hn::Add(sum, load(block + i * width + j));
    store(hn::Div(sum, kept), op.y + first + j, count - j);
  }
}

void trimmed_mean(const TrimmedMean& op) {
  parallel_ranges(ceil_div(op.size, width), op.rows * op.size, [&](Index begin, Index end) {
    const Scratch<> block(op.rows * width);
    for (Index tile = begin; tile < end; ++tile) trim_columns(op, tile * width, block.data());
  });
}

}  // namespace

void provide_trimmed_mean(Backend& backend) { backend.provide<TrimmedMean>(trimmed_mean); }

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
