#pragma once

#include <cstdint>

/// Marks a function that both back ends compile.
#ifdef __CUDACC__
#define FEDENGINE_PORTABLE __host__ __device__ __forceinline__
#else
#define FEDENGINE_PORTABLE inline __attribute__((always_inline))
#endif

namespace fedengine::kernels {

using Index = std::int64_t;

FEDENGINE_PORTABLE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
FEDENGINE_PORTABLE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

/// One dense array for each client of a cohort, `stride` floats apart (any value for one client).
struct PerClient {
  const float* data = nullptr;
  Index stride = 0;

  FEDENGINE_PORTABLE const float* of(Index client) const { return data + client * stride; }
};

/// Where a kernel puts a parameter's gradient g, for client k:
///
///     data_k = (accumulate ? data_k : 0) + (scale ? scale[k] : 1) * g
///
/// With the parameter itself as `data` and minus the learning rate as `scale`, this is a step of
/// SGD, so a kernel must be done reading a parameter before it writes that parameter's target.
struct GradientTarget {
  float* data = nullptr;  ///< Null if this gradient is not wanted.
  Index stride = 0;
  const float* scale = nullptr;
  bool accumulate = false;

  FEDENGINE_PORTABLE float* of(Index client) const { return data + client * stride; }
  FEDENGINE_PORTABLE float scale_of(Index client) const {
    return scale != nullptr ? scale[client] : 1.0F;
  }
  FEDENGINE_PORTABLE void put(Index client, Index at, float gradient) const {
    float& target = of(client)[at];
    target = (accumulate ? target : 0.0F) + scale_of(client) * gradient;
  }
};

}  // namespace fedengine::kernels
