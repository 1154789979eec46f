#pragma once

#include <cuda_runtime.h>

#include <array>

// The tensor cores' instruction mma.m16n8k8, by which a warp adds a [16, 8] times b [8, 8] to sums
// [16, 8]. Each matrix is spread over the lanes. With g = lane / 4 and t = lane % 4, a lane holds
//
//     of a:         (g, t)   (g + 8, t)   (g, t + 4)   (g + 8, t + 4)
//     of b:         (t, g)   (t + 4, g)
//     of the sums:  (g, 2t)  (g, 2t + 1)  (g + 8, 2t)  (g + 8, 2t + 1)
//
// CUDA's portable wmma calls hide this, but for TF32 they compile to twice the instructions.
namespace fedengine::kernels::cuda {

/// A lane's share of 2 x 4 such products, which cover 32 x 32 sums.
using FragmentsA = std::array<std::array<float, 4>, 2>;
using FragmentsB = std::array<std::array<float, 2>, 4>;
using FragmentSums = std::array<std::array<std::array<float, 4>, 4>, 2>;

/// To the nearest float with 10 bits of fraction. Tensor cores would just ignore the other bits.
__device__ float round_to_tf32(float value);

/// sums[i][j] += a[i] times b[j]. All the lanes of a warp call this together.
__device__ void multiply_fragments(FragmentSums& sums, const FragmentsA& a, const FragmentsB& b);

// The host build has its own definitions.
#ifdef __CUDACC__

__device__ inline float round_to_tf32(float value) {
  unsigned bits = 0;
  // They differ only on ties. Each is the one that is cheapest on its cards.
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return __uint_as_float(bits);
}

__device__ inline void multiply_fragments(FragmentSums& sums, const FragmentsA& a,
                                          const FragmentsB& b) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      auto& sum = sums[i][j];
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(__float_as_uint(a[i][0])), "r"(__float_as_uint(a[i][1])),
            "r"(__float_as_uint(a[i][2])), "r"(__float_as_uint(a[i][3])),
            "r"(__float_as_uint(b[j][0])), "r"(__float_as_uint(b[j][1])));
    }
  }
}

#endif

}  // namespace fedengine::kernels::cuda
