#pragma once

#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// y[i] = the mean of column i of x [rows, size], without its `trim` least and `trim` greatest
/// values; NaN if any value in the column is not finite. At least one must be left, and a trim of
/// (rows - 1) / 2 gives the median.
struct TrimmedMean {
  static constexpr std::string_view name = "trimmed_mean";
  Index rows, size, trim;
  const float* x;
  float* y;
};

}  // namespace fedengine::kernels
