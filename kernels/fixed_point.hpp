#pragma once

#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

// Sums across clients are taken in 64-bit fixed point. Integer addition is associative, so the
// result cannot depend on which thread or cohort a client fell to.

inline constexpr double fixed_point_one = 0x1p40;
/// Values below this size cannot overflow a sum whose weights add up to less than 2.
inline constexpr float fixed_point_limit = 0x1p22F;

/// sum[i] += the sum over clients k of rint(double(weights[k]) * values[k, i] * fixed_point_one),
/// with ties to even. A value that is NaN or not below the limit in size adds nothing, and sets
/// faults[k] to 1; faults are otherwise left as they were.
struct AddFixedPoint {
  static constexpr std::string_view name = "add_fixed_point";
  Index clients, size;
  PerClient values;
  const float* weights;
  std::int64_t* sum;
  float* faults;
};

/// sum[i] += other[i].
struct MergeFixedPoint {
  static constexpr std::string_view name = "merge_fixed_point";
  Index size;
  const std::int64_t* other;
  std::int64_t* sum;
};

/// y[i] = float(double(sum[i]) / fixed_point_one).
struct ReadFixedPoint {
  static constexpr std::string_view name = "read_fixed_point";
  Index size;
  const std::int64_t* sum;
  float* y;
};

}  // namespace fedengine::kernels
