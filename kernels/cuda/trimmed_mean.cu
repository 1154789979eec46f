// A thread has a column, and no room to sort it. It finds the two values at which to cut by
// bisection instead, with reads that stay coalesced and cost in proportion to the rows.

#include <bit>
#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/trimmed_mean.hpp>

namespace fedengine::kernels::cuda {
namespace {

constexpr std::uint32_t sign_bit = 0x80000000;

// Integers in the order of the floats.
__device__ std::uint32_t key_of(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
}

__device__ float value_of(std::uint32_t key) {
  return std::bit_cast<float>((key & sign_bit) != 0 ? key & ~sign_bit : ~key);
}

void trimmed_mean(Context& context, const TrimmedMean& op) {
  for_each(context, 1, op.size, [op] __device__(Index, Index column) {
    const float* x = op.x + column;
    // The largest keys with at most `trim`, and at most rows - 1 - trim, values below them.
    std::uint32_t low = 0;
    std::uint32_t high = 0;
    for (std::uint32_t bit = sign_bit; bit != 0; bit >>= 1) {
      Index below_low = 0;
      Index below_high = 0;
      for (Index i = 0; i < op.rows; ++i) {
        const std::uint32_t key = key_of(x[i * op.size]);
        below_low += key < (low | bit) ? 1 : 0;
        below_high += key < (high | bit) ? 1 : 0;
      }
      if (below_low <= op.trim) low |= bit;
      if (below_high < op.rows - op.trim) high |= bit;
    }

    // What lies strictly between the cuts is kept, and then as many ties with each as fit.
    float sum = 0;
    Index between = 0;
    Index up_to_low = 0;
    for (Index i = 0; i < op.rows; ++i) {
      const float value = x[i * op.size];
      const std::uint32_t key = key_of(value);
      const bool inside = key > low && key < high;
      sum += inside ? value : 0 * value;  // NaN if the value is not finite.
      between += inside ? 1 : 0;
      up_to_low += key <= low ? 1 : 0;
    }
    const Index kept = op.rows - 2 * op.trim;
    const Index lows = low == high ? kept : up_to_low - op.trim;
    sum += static_cast<float>(lows) * value_of(low) +
           static_cast<float>(kept - between - lows) * value_of(high);
    op.y[column] = sum / static_cast<float>(kept);
  });
}

}  // namespace

void provide_trimmed_mean(Backend& backend, Context& context) {
  provide(backend, context, trimmed_mean);
}

}  // namespace fedengine::kernels::cuda
