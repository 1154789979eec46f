#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/cuda/quad.cuh>

// How gemm.cuh reads a matrix that need not exist in memory, such as a convolution's patches.
//
// A view has a slow index, which picks a line, and a fast one, which runs along it, through
// neighbouring floats for the most part. slow(i) and fast(j) each give a Step, and element (i, j)
// is found by adding the two. So a thread works out a few steps for many elements.
namespace fedengine::kernels::cuda {

inline constexpr int gemm_threads = 128;
inline constexpr int tile_depth = 32;

/// An element is zero unless the sum of its two steps lands on the image.
struct Step {
  int offset;
  int y = 0, x = 0;
};

/// What all views have.
struct ViewBase {
  /// `run` is how many floats along the fast index are sure to be neighbours in memory.
  ViewBase(PerClient arrays, Index line_length, Index run)
      : data(arrays), length(static_cast<int>(line_length)), in_quads(lies_in_quads(arrays, run)) {}

  PerClient data;
  int length;  ///< Of a line.
  bool in_quads;
};

/// An ordinary matrix, stored line by line.
struct DenseView : ViewBase {
  DenseView(PerClient arrays, int line_length) : ViewBase(arrays, line_length, line_length) {}

  __device__ Step slow(int line) const { return {line * length}; }
  __device__ static Step fast(int place) { return {place}; }

  static constexpr int height = 1, width = 1;
};

/// Which of a view's two indices the product sums over.
enum class Depth : std::uint8_t { fast, slow };

/// How an operand's tile, `extent` by tile_depth, lies in shared memory: as it does in the view.
template <int extent, Depth depth>
struct TileLayout {
  static constexpr bool depth_is_fast = depth == Depth::fast;
  static constexpr int lines = depth_is_fast ? extent : tile_depth;
  static constexpr int length = depth_is_fast ? tile_depth : extent;
  /// A warp reads 8 x 4 elements at once, and this padding puts them in 32 different banks.
  static constexpr int pitch = length + (depth_is_fast ? 4 : 8);
  static constexpr int floats = lines * pitch;

  __device__ static int at(int i, int k) { return depth_is_fast ? i * pitch + k : k * pitch + i; }
};

/// One thread's share of moving an operand's tiles to shared memory. They pause in registers, so
/// that the next tile is on its way while the last is multiplied. If the view is known to be
/// `in_quads`, there is no code for single floats, which saves registers.
template <class View, class Layout, bool in_quads>
class TileLoader {
 public:
  /// For the rows or columns from `first`, of which the matrix has `end`.
  __device__ TileLoader(const View& view, Index client, int first, int end)
      : view_(view), data_(view.data.of(client)) {
    if constexpr (Layout::depth_is_fast) {
      find_lines(first, end);
    } else {
      find_places(first, view.length);
      past_the_end_ = first + place() >= view.length;
    }
  }

  /// Starts to read the tile that begins at depth `first`. Past `end` it holds zeros.
  __device__ void fetch(int first, int end) {
    if constexpr (Layout::depth_is_fast) {
      find_places(first, end);
    } else {
      find_lines(first, end);
    }
    if (in_quads || view_.in_quads) {
#pragma unroll
      for (int i = 0; i < quads; ++i) {
        held_[i] = exists(i, 0) ? load_aligned(address(i, 0)) : Quad{};
      }
    } else {
#pragma unroll
      for (int i = 0; i < quads; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) held_[i][j] = exists(i, j) ? *address(i, j) : 0.0F;
      }
    }
  }

  /// Writes what was fetched, rounded as Math wants it.
  template <class Math>
  __device__ void commit(float* tile) {
#pragma unroll
    for (int i = 0; i < quads; ++i) {
#pragma unroll
      for (float& value : held_[i]) value = Math::round(value);
      if (past_the_end_) held_[i][0] = 1;
      store_aligned(tile + line(i) * Layout::pitch + place(), held_[i]);
    }
  }

 private:
  static constexpr int threads_across = Layout::length / 4;
  static constexpr int threads_down = gemm_threads / threads_across;
  static constexpr int quads = Layout::lines / threads_down;

  __device__ static int line(int i) {
    return thread_in_block() / threads_across + i * threads_down;
  }
  __device__ static int place() { return thread_in_block() % threads_across * 4; }

  /// Past the end of the matrix, a step leads far off the image.
  __device__ static Step keep_if(bool inside, Step step) {
    if (!inside) step.y = INT32_MIN / 2;
    return step;
  }

  __device__ void find_lines(int first, int end) {
#pragma unroll
    for (int i = 0; i < quads; ++i) {
      const int index = first + line(i);
      lines_[i] = keep_if(index < end, view_.slow(std::min(index, end - 1)));
    }
  }

  __device__ void find_places(int first, int end) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > 0 && (in_quads || view_.in_quads)) break;
      const int index = first + place() + j;
      places_[j] = keep_if(index < end, view_.fast(std::min(index, end - 1)));
    }
  }

  __device__ bool exists(int i, int j) const {
    // As an unsigned number, a negative coordinate is too large.
    return static_cast<unsigned>(lines_[i].y + places_[j].y) <
               static_cast<unsigned>(view_.height) &&
           static_cast<unsigned>(lines_[i].x + places_[j].x) < static_cast<unsigned>(view_.width);
  }
  __device__ const float* address(int i, int j) const {
    return data_ + (lines_[i].offset + places_[j].offset);
  }

  View view_;
  const float* data_;
  /// Quads past the end of the lines begin with a column of ones, which ParameterOutput wants and
  /// other outputs ignore.
  bool past_the_end_ = false;
  std::array<Step, quads> lines_{};
  std::array<Step, 4> places_{};
  std::array<Quad, quads> held_{};
};

}  // namespace fedengine::kernels::cuda
