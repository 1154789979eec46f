#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <limits>
#include <string>

#include <fedengine/kernels/cuda/context.hpp>
#include <fedengine/kernels/cuda/divisor.cuh>

namespace fedengine::kernels::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr int block_threads = 256;

/// Grids have one axis, because the other two end at 65,535 blocks and a cohort may not.
struct Grid {
  Index blocks;
  int threads = block_threads;
  std::size_t shared_bytes = 0;
};

/// Every kernel starts here.
template <class... Parameters, class... Arguments>
void launch(Context& context, void (*kernel)(Parameters...), Grid grid,
            const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > std::numeric_limits<int>::max()) {
    fail(context.op, "it needs " + std::to_string(grid.blocks) + " blocks, more than a grid holds");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = context.stream.handle();
  check(cudaLaunchKernelEx(&config, kernel, arguments...), context.op);
}

/// The block's Grid::shared_bytes.
extern __shared__ __align__(16) float shared_memory[];

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ inline Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class Body>
__global__ void __launch_bounds__(block_threads)
    for_each_kernel(Index count, Divisor<Index> columns, Body body) {
  const Index i = thread_in_grid();
  if (i >= count) return;
  const auto [row, column] = columns.divide(i);
  body(row, column);
}

/// Calls body(row, column) on one thread each. Neighbouring threads have neighbouring columns.
template <class Body>
void for_each(Context& context, Index rows, Index columns, const Body& body) {
  const Index count = rows * columns;
  launch(context, for_each_kernel<Body>, {ceil_div(count, block_threads)}, count,
         Divisor<Index>(columns), body);
}

}  // namespace fedengine::kernels::cuda
