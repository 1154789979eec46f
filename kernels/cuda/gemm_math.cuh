#pragma once

#include <array>

#include <fedengine/kernels/cuda/gemm_operand.cuh>
#include <fedengine/kernels/cuda/tensor_core.cuh>
#include <fedengine/kernels/cuda_module.hpp>

namespace fedengine::kernels::cuda {

inline constexpr int warp_tile = 32;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool has_tf32 = false;
#else
inline constexpr bool has_tf32 = true;
#endif

/// One warp's 32 x 32 part of a product, `depth` terms at a time. A and B are TileLayouts. In
/// either precision the sums are spread over the lanes as tensor_core.cuh says.
template <Precision precision, class A, class B, int depth>
class WarpProduct {
 public:
  __device__ static float round(float value) {
    if constexpr (on_tensor_cores) value = round_to_tf32(value);
    return value;
  }

  /// `a` and `b` point at the warp's first elements of the tiles in shared memory.
  __device__ void accumulate(const float* a, const float* b) {
    if constexpr (on_tensor_cores) {
#pragma unroll
      for (int k = 0; k < depth; k += 8) add_eight_terms(a + A::at(0, k), b + B::at(0, k));
    } else {
#pragma unroll 4
      for (int k = 0; k < depth; ++k) add_term(a + A::at(0, k), b + B::at(0, k));
    }
  }

  __device__ void store(float* result, int pitch) {
#pragma unroll
    for (int m = 0; m < 4; ++m) {
#pragma unroll
      for (int n = 0; n < 8; ++n) result[row(m) * pitch + column(n)] = sum(m, n);
    }
  }

 private:
  static constexpr bool on_tensor_cores = has_tf32 && precision == Precision::tf32;

  // A lane's sums lie where its 4 rows cross its 8 columns.
  __device__ int row(int m) const { return 8 * m + g_; }
  __device__ int column(int n) const { return n / 2 * 8 + 2 * t_ + n % 2; }
  __device__ float& sum(int m, int n) { return sums_[m / 2][n / 2][m % 2 * 2 + n % 2]; }

  __device__ void add_eight_terms(const float* a, const float* b) {
    FragmentsA down;
    FragmentsB across;
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      down[n / 4][n % 4] = a[A::at(n / 4 * 16 + g_ + n % 2 * 8, t_ + n / 2 % 2 * 4)];
      across[n / 2][n % 2] = b[B::at(n / 2 * 8 + g_, t_ + n % 2 * 4)];
    }
    multiply_fragments(sums_, down, across);
  }

  __device__ void add_term(const float* a, const float* b) {
    std::array<float, 8> across;
#pragma unroll
    for (int n = 0; n < 8; ++n) across[n] = b[B::at(column(n), 0)];
#pragma unroll
    for (int m = 0; m < 4; ++m) {
      const float down = a[A::at(row(m), 0)];
#pragma unroll
      for (int n = 0; n < 8; ++n) sum(m, n) += down * across[n];
    }
  }

  int g_ = thread_in_block() % warp_lanes / 4;
  int t_ = thread_in_block() % 4;
  FragmentSums sums_{};
};

}  // namespace fedengine::kernels::cuda
