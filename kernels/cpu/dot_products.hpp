#pragma once

#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// c[i, j] += scale * <row i of a, row j of b>, in double precision, on the calling thread. Only
/// CPUs have it, for NBN.
struct AddDotProducts {
  static constexpr std::string_view name = "add_dot_products";
  Index rows, columns, depth;
  const double* a;  ///< [rows, depth]
  const double* b;  ///< [columns, depth]
  Index stride;     ///< Between the rows of either.
  double* c;
  Index c_row;
  double scale;
  bool upper;  ///< Those with j < i are not needed, and may be left as they are.
};

}  // namespace fedengine::kernels
