#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <fedengine/kernels/cuda/outputs.cuh>
#include <fedengine/kernels/recurrent.hpp>

// The part of a recurrent layer that goes step by step. Each step multiplies the result of the one
// before by a matrix, and gives the product to the cells.
//
// Sequences do not depend on each other, so a block takes four of one client's, and multiplies only
// while the longest of them lasts. If the layer is narrow, the block has all of its units, and one
// launch does every step. Otherwise blocks share out the units, and each step is a launch.
//
// A Pass is one direction. Its `at` is a sequence's number times the steps, plus a step.
//
//     op                          has the shape and the lengths
//     source                      -1 if a step needs the one before it, 1 if the one after
//     depth(), parts()            the matrix is [depth, hidden, parts], with 1 or 4 parts
//     weight(client, k, column)   an element of it
//     result(at)                  the `depth` floats that a step leaves
//     cell(place, product)        one unit's step, given its parts of the product
//     clear(place)                the same, past the sequence's length
namespace fedengine::kernels::cuda {

struct Place {
  Index client, at;
  int step, length, unit;
};

inline constexpr int sweep_rows = 4;
inline constexpr int sweep_chunk = 1024;  ///< How much of the depth shared memory holds.

/// Blocks are numbered [clients, groups of sequences, tiles of units], and a block's threads
/// [slices of the depth, quads of the tile's columns].
struct SweepGrid {
  const float* matrices;  ///< [clients, depth, pitch]
  int pitch, tile_units, quads, slices;
  Divisor<int> by_groups, by_tiles, by_units, by_quads;
};

template <class Pass>
class SweepBlock {
 public:
  __device__ SweepBlock(const SweepGrid& grid, const Pass& pass) : grid_(grid), pass_(pass) {
    const Index batch = pass.op.shape.batch;
    const auto [client_group, tile] = grid.by_tiles.divide(static_cast<int>(blockIdx.x));
    const auto [client, group] = grid.by_groups.divide(client_group);
    client_ = client;
    first_row_ = client * batch + Index{group} * sweep_rows;
    rows_ = static_cast<int>(std::min(Index{sweep_rows}, (client + 1) * batch - first_row_));
    first_unit_ = tile * grid.tile_units;
    for (int row = 0; row < rows_; ++row) longest_ = std::max(longest_, length(row));
  }

  __device__ void run(int step) const {
    const int from = step + Pass::source;
    const bool has_product = from >= 0 && std::max(step, from) < longest_;
    if (has_product) multiply(from);
    // A unit keeps its thread from step to step, so its own state needs no barrier.
    for (int n = thread_in_block(); n < rows_ * grid_.tile_units; n += threads()) {
      const auto [row, unit] = grid_.by_units.divide(n);
      const Place place{client_, at(row, step), step, length(row), first_unit_ + unit};
      if (place.unit >= pass_.op.shape.hidden) continue;
      if (step >= place.length) {
        pass_.clear(place);
        continue;
      }
      Quad product{};
      for (int slice = 0; has_product && slice < grid_.slices; ++slice) {
        add(product, load(sums(slice, row) + unit * pass_.parts(), pass_.parts()));
      }
      pass_.cell(place, product);
    }
  }

 private:
  __device__ static int threads() { return static_cast<int>(blockDim.x); }
  __device__ Index at(int row, int step) const {
    return (first_row_ + row) * pass_.op.shape.steps + step;
  }
  __device__ int length(int row) const {
    return std::clamp(pass_.op.lengths[first_row_ + row], 0,
                      static_cast<int>(pass_.op.shape.steps));
  }

  // Shared memory holds each slice's sums, and then a chunk of the results: [depth, sweep_rows].
  __device__ float* sums(int slice, int row) const {
    return shared_memory + (slice * sweep_rows + row) * 4 * grid_.quads;
  }
  __device__ float* staged(int k) const { return sums(grid_.slices, 0) + sweep_rows * k; }

  /// Leaves the product of step `from`'s results in sums().
  __device__ void multiply(int from) const {
    const int depth = pass_.depth();
    const auto [slice, quad] = grid_.by_quads.divide(thread_in_block());
    const int column = first_unit_ * pass_.parts() + 4 * quad;
    const bool has_work = slice < grid_.slices && column < grid_.pitch;
    Square sum{};
    for (int first = 0; first < depth; first += sweep_chunk) {
      const int count = std::min(int{sweep_chunk}, depth - first);
      __syncthreads();  // The results are written, and no warp still reads shared memory.
      for (int k = thread_in_block(); k < count; k += threads()) {
        store_aligned(staged(k), load(pass_.result(at(0, from)) + first + k, rows_,
                                      pass_.op.shape.steps * depth));
      }
      __syncthreads();  // The chunk is whole.
      if (!has_work) continue;
      const float* matrix = grid_.matrices + (client_ * depth + first) * grid_.pitch + column;
#pragma unroll 8
      for (int k = slice; k < count; k += grid_.slices) {
        const Quad weights = load_aligned(matrix + k * grid_.pitch);
        const Quad results = load_aligned(staged(k));
#pragma unroll
        for (int row = 0; row < sweep_rows; ++row) add(sum[row], weights, results[row]);
      }
    }
    if (has_work) {
#pragma unroll
      for (int row = 0; row < sweep_rows; ++row)
        store_aligned(sums(slice, row) + 4 * quad, sum[row]);
    }
    __syncthreads();  // The sums are whole.
  }

  const SweepGrid& grid_;
  const Pass& pass_;
  Index client_ = 0, first_row_ = 0;
  int rows_ = 0, first_unit_ = 0, longest_ = 0;
};

// A block often has a multiprocessor to itself, so it must hide its own latency. Unless told that
// two resident blocks will do, the compiler saves registers by waiting for the weights one by one.
template <class Pass>
__global__ void __launch_bounds__(block_threads, 2)
    sweep_kernel(SweepGrid grid, Pass pass, int first_turn, int turns) {
  const SweepBlock<Pass> block(grid, pass);
  const int last = static_cast<int>(pass.op.shape.steps) - 1;
  for (int turn = first_turn; turn < first_turn + turns; ++turn) {
    block.run(Pass::source < 0 ? turn : last - turn);
  }
}

/// Takes Scratch::first.
template <class Pass>
void sweep(Context& context, const Pass& pass) {
  const RecurrentShape& s = pass.op.shape;
  context.narrow(s.gates() * s.hidden);
  const int steps = context.narrow(s.steps);
  const int depth = pass.depth();
  const Index columns = s.hidden * pass.parts();
  const auto pitch = static_cast<int>(round_up(columns, 4));

  // Laid out once so that, at every step, a warp reads neighbouring aligned quads.
  float* matrices = context.scratch(Scratch::first, s.clients * depth * pitch);
  const Divisor<Index> by_depth(depth);
  for_each(context, s.clients * depth, pitch, [=] __device__(Index line, Index column) {
    const auto [client, k] = by_depth.divide(line);
    matrices[line * pitch + column] = column < columns ? pass.weight(client, k, column) : 0.0F;
  });

  // One multiprocessor reads this many weights from the cache in about the time of a launch.
  const bool narrow = s.gates() * s.hidden <= Index{1} << 16;
  const int tile_units = narrow ? static_cast<int>(s.hidden) : 32;
  const auto quads = static_cast<int>(ceil_div(Index{tile_units} * pass.parts(), 4));
  const auto threads = static_cast<int>(
      std::min<Index>(round_up(quads * ceil_div(depth, 8), warp_lanes), block_threads));
  const Index groups = ceil_div(s.batch, sweep_rows);
  const Index tiles = ceil_div(s.hidden, tile_units);
  const SweepGrid grid{matrices,
                       pitch,
                       tile_units,
                       quads,
                       threads / quads,
                       Divisor<int>(groups),
                       Divisor<int>(tiles),
                       Divisor<int>(tile_units),
                       Divisor<int>(quads)};
  const std::size_t shared_bytes =
      sizeof(Quad) * (sweep_rows * threads + std::min(depth, sweep_chunk));
  const int turns = narrow ? steps : 1;
  for (int turn = 0; turn < steps; turn += turns) {
    launch(context, sweep_kernel<Pass>, {s.clients * groups * tiles, threads, shared_bytes}, grid,
           pass, turn, turns);
  }
}

}  // namespace fedengine::kernels::cuda
