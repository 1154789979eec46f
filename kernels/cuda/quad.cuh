#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels::cuda {

/// Four floats, the most that a thread moves with one instruction. Initialise all or none: given
/// fewer, nvcc 13.0 may leave stale values in the rest.
struct alignas(16) Quad : std::array<float, 4> {};

FEDENGINE_PORTABLE bool is_aligned(const float* data) {
  return reinterpret_cast<std::uintptr_t>(data) % sizeof(Quad) == 0;
}

/// Whether each client's array, in runs of `run` floats, is made of aligned quads.
inline bool lies_in_quads(PerClient arrays, Index run) {
  return is_aligned(arrays.data) && arrays.stride % 4 == 0 && run % 4 == 0;
}

__device__ inline Quad load_aligned(const float* data) {
  const float4 values = *reinterpret_cast<const float4*>(data);
  return {{values.x, values.y, values.z, values.w}};
}

__device__ inline void store_aligned(float* data, const Quad& quad) {
  *reinterpret_cast<float4*>(data) = {quad[0], quad[1], quad[2], quad[3]};
}

/// The first four of the `left` floats at any address, with zeros if there are fewer. With
/// `in_quads`, the caller knows that they are a whole, aligned quad.
template <bool in_quads = false>
__device__ Quad load(const float* data, Index left, Index stride = 1) {
  if (in_quads || (left >= 4 && stride == 1 && is_aligned(data))) return load_aligned(data);
  Quad quad{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i < left) quad[i] = data[i * stride];
  }
  return quad;
}

__device__ inline void store(float* data, const Quad& quad, Index left, Index stride = 1) {
  if (left >= 4 && stride == 1 && is_aligned(data)) {
    store_aligned(data, quad);
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i < left) data[i * stride] = quad[i];
  }
}

/// sum += scale * quad.
__device__ inline void add(Quad& sum, const Quad& quad, float scale = 1) {
#pragma unroll
  for (int i = 0; i < 4; ++i) sum[i] += scale * quad[i];
}

}  // namespace fedengine::kernels::cuda
