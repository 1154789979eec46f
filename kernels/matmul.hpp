#pragma once

#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// Dense matrices, one after another, each stored by rows or, if `transposed`, by columns.
struct Matrices {
  const float* data;
  bool transposed = false;
};

/// c [count, rows, columns] = a [count, rows, depth] times b [count, depth, columns].
struct Matmul {
  static constexpr std::string_view name = "matmul";
  Index count, rows, columns, depth;
  Matrices a, b;
  float* c;
};

}  // namespace fedengine::kernels
