#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include <fedengine/kernels/cuda/tensor_core.cuh>
#include <fedengine/tests/cuda/host/gpu.hpp>

// cvt.rna.tf32.f32, cvt.rn.tf32.f32 and mma.m16n8k8, after the PTX manual.
namespace fedengine::cuda_host {
namespace {

float cut_to_tf32(float value, std::uint32_t plus = 0) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + plus) & 0xFFFFE000);
}

// A lane posts its eight registers of a, then its eight of b.

float a_element(const Posts& posts, std::size_t fragment, std::size_t row, std::size_t k) {
  return posts[row % 8 * 4 + k % 4][4 * fragment + k / 4 * 2 + row / 8];
}

float b_element(const Posts& posts, std::size_t fragment, std::size_t k, std::size_t column) {
  return posts[column * 4 + k % 4][8 + 2 * fragment + k / 4];
}

}  // namespace

float to_tf32(float value) {
  if (std::isnan(value)) return value;
  const bool even = (std::bit_cast<std::uint32_t>(value) & 0x2000) == 0;
  return cut_to_tf32(value, even && machine().compute_capability >= 90 ? 0xFFF : 0x1000);
}

}  // namespace fedengine::cuda_host

namespace fedengine::kernels::cuda {

float round_to_tf32(float value) { return cuda_host::to_tf32(value); }

void multiply_fragments(FragmentSums& sums, const FragmentsA& a, const FragmentsB& b) {
  using namespace cuda_host;
  if (machine().compute_capability < 80) fault("this card has no TF32");
  Posts::value_type registers;
  for (std::size_t n = 0; n < 8; ++n) {
    registers[n] = cut_to_tf32(a[n / 4][n % 4]);
    registers[8 + n] = cut_to_tf32(b[n / 2][n % 2]);
  }
  const Posts& posts = meet_warp(registers);

  const std::size_t lane = threadIdx.x % 32;
  FragmentSums result = sums;
#pragma GCC unroll 8
  for (std::size_t k = 0; k < 8; ++k) {
#pragma GCC unroll 32
    for (std::size_t sum = 0; sum < 32; ++sum) {
      const std::size_t i = sum / 16;
      const std::size_t j = sum / 4 % 4;
      const std::size_t n = sum % 4;
      result[i][j][n] += a_element(posts, i, lane / 4 + n / 2 * 8, k) *
                         b_element(posts, j, k, lane % 4 * 2 + n % 2);
    }
  }
  sums = result;
}

}  // namespace fedengine::kernels::cuda
