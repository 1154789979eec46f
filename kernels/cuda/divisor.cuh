#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>
#include <type_traits>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels::cuda {

/// Divides values that are not negative by a multiplication and a shift (Granlund and Montgomery,
/// 1994). A GPU has no instruction for integer division. Int is int or Index.
template <class Int>
class Divisor {
 public:
  struct Result {
    Int quotient, remainder;
  };

  Divisor() = default;
  explicit Divisor(Index divisor)
      : divisor_(static_cast<Int>(divisor)),
        shift_(static_cast<Unsigned>(std::bit_width(static_cast<Unsigned>(divisor - 1)))) {
    // 2^(bits + shift) / divisor, rounded up, less its leading bit, which divide() adds back.
    const __uint128_t power = __uint128_t{1} << (8 * sizeof(Int) + shift_);
    multiplier_ = static_cast<Unsigned>(power / static_cast<Unsigned>(divisor) + 1);
  }

  __device__ Result divide(Int value) const {
    const auto bits = static_cast<Unsigned>(value);
    const auto quotient = static_cast<Int>((high_product(bits, multiplier_) + bits) >> shift_);
    return {quotient, value - quotient * divisor_};
  }

 private:
  using Unsigned = std::make_unsigned_t<Int>;

  __device__ static std::uint32_t high_product(std::uint32_t a, std::uint32_t b) {
    return __umulhi(a, b);
  }
  __device__ static std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
    return __umul64hi(a, b);
  }

  Int divisor_ = 1;
  Unsigned shift_ = 0;
  Unsigned multiplier_ = 1;
};

}  // namespace fedengine::kernels::cuda
