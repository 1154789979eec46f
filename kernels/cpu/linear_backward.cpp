// A dense layer's backward pass. For a small batch, a few rows of weights stay in registers while
// the batch goes by, adding to dx and collecting their own gradient, so that each is read once and
// can be updated on the spot. A large batch takes two ordinary matrix products.

#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/linear.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/linear_backward.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/matrix-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int sweep_rows = 6;
constexpr int sweep_vectors(bool both) { return max_sums / sweep_rows / (both ? 2 : 1); }

struct Sweep {
  Index batch, columns;
  const float* x;  // Interleaved, as is dx.
  float* dx;
  const float* weight;
  float* target;
  float scale;
  bool accumulate;
};

// `offsets` are those of the rows of weights, and `g` is [batch, sweep_rows].
template <int Rows, bool WithDx, bool WithDw>
HWY_NOINLINE void sweep_tile(const Sweep& sweep, const Index* offsets, const float* g) {
  constexpr int vectors = sweep_vectors(WithDx && WithDw);
  // Copies, or they would be read again after each store.
  const Sweep s = sweep;
  Index rows[Rows];
  FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) rows[i] = offsets[i];
  const auto stretch = [&](Index first, Index count) HWY_ATTR __attribute__((always_inline)) {
    Vector weights[Rows][vectors];
    Vector sums[Rows][vectors];
    FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
      FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
        const Index left = std::max<Index>(count - j * lanes, 0);
        weights[i][j] = WithDx ? load(s.weight + rows[i] + first + j * lanes, left) : zero();
        sums[i][j] = zero();
      }
    }
    for (Index n = 0, at = first * s.batch; n < s.batch; ++n, at += vectors * lanes) {
      Vector x[vectors];
      Vector dx[vectors];
      FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
        x[j] = WithDw ? load(s.x + at + j * lanes) : zero();
        dx[j] = WithDx ? load(s.dx + at + j * lanes) : zero();
      }
      FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
        const Vector gradient = splat(g[n * sweep_rows + i]);
        FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
          sums[i][j] = hn::MulAdd(gradient, x[j], sums[i][j]);
          dx[j] = hn::MulAdd(gradient, weights[i][j], dx[j]);
        }
      }
      FEDENGINE_UNROLL for (int j = 0; WithDx && j < vectors; ++j)
          store(dx[j], s.dx + at + j * lanes);
    }
    if constexpr (!WithDw) return;
    // All the loads come first. One that follows a store a whole page away would wait for it.
    FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
      FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
        const Index at = rows[i] + first + j * lanes;
        const Index left = std::max<Index>(count - j * lanes, 0);
        const Vector before = s.accumulate ? load(s.target + at, left) : zero();
        sums[i][j] = hn::MulAdd(splat(s.scale), sums[i][j], before);
      }
    }
    FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
      FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
        store(sums[i][j], s.target + rows[i] + first + j * lanes,
              std::max<Index>(count - j * lanes, 0));
      }
    }
  };
  Index first = 0;
  for (; first + vectors * lanes <= s.columns; first += vectors * lanes)
    stretch(first, vectors * lanes);
  if (first < s.columns) stretch(first, s.columns - first);
}

template <bool WithDx, bool WithDw>
void backward_by_sweeps(const LinearBackward& op, Index client, const float* g) {
  const LinearShape& s = op.shape;
  const GradientTarget& target = op.d_weight;
  const Index at = client * s.batch * s.inputs;

  // Behind a ReLU, many units have no gradient from any row of a small batch.
  const Scratch<Index> live(s.outputs);
  const Scratch<> tiled(round_up(s.outputs, sweep_rows) * s.batch);
  Index count = 0;
  for (Index unit = 0; unit < s.outputs; ++unit) {
    float* to = &tiled[count / sweep_rows * sweep_rows * s.batch + count % sweep_rows];
    bool any = false;
    for (Index n = 0; n < s.batch; ++n) {
      to[n * sweep_rows] = g[n * s.outputs + unit];
      any |= to[n * sweep_rows] != 0;
    }
    live[count] = unit * s.inputs;
    count += any ? 1 : 0;
    if (WithDw && !target.accumulate && !any)
      std::fill_n(target.of(client) + unit * s.inputs, s.inputs, 0.0F);
  }

  constexpr Index width = sweep_vectors(WithDx && WithDw) * lanes;
  const Index work = count * s.batch * s.inputs / lanes;
  parallel_ranges(ceil_div(s.inputs, width), work, [&](Index begin, Index end) HWY_ATTR {
    const Index first = begin * width;
    const Index columns = std::min(s.inputs, end * width) - first;
    const Index size = (end - begin) * width * s.batch;
    const Scratch<> x(2 * size);
    float* dx = x.data() + size;
    if (WithDw) interleave(op.x + at + first, s.inputs, s.batch, columns, width, x.data());
    std::fill_n(dx, WithDx ? size : 0, 0.0F);
    const Sweep sweep{s.batch,
                      columns,
                      x.data(),
                      dx,
                      op.weight.of(client) + first,
                      WithDw ? target.of(client) + first : nullptr,
                      target.scale_of(client),
                      target.accumulate};
    for (Index i = 0; i < count; i += sweep_rows) {
      with_constant<sweep_rows>(count - i, [&](auto rows) {
        sweep_tile<rows(), WithDx, WithDw>(sweep, &live[i], &tiled[i * s.batch]);
      });
    }
    for (Index k = 0; WithDx && k < columns; k += width) {
      for (Index n = 0; n < s.batch; ++n) {
        copy(dx + k * s.batch + n * width, op.dx + at + n * s.inputs + first + k,
             std::min(width, columns - k));
      }
    }
  });
}

void backward_by_products(const LinearBackward& op, Index client, const float* g) {
  const LinearShape& s = op.shape;
  const GradientTarget& target = op.d_weight;
  const Index at = client * s.batch * s.inputs;
  if (op.dx != nullptr) {
    multiply_in_parallel({s.batch, s.inputs, s.outputs, g, s.outputs, 1, op.weight.of(client),
                          s.inputs, op.dx + at, s.inputs});
  }
  if (target.data != nullptr) {
    multiply_in_parallel({s.outputs, s.inputs, s.batch, g, 1, s.outputs, op.x + at, s.inputs,
                          target.of(client), s.inputs, target.scale_of(client), target.accumulate});
  }
}

}  // namespace

void linear_backward(const LinearBackward& op) {
  const LinearShape& s = op.shape;
  const Scratch<> room(s.batch * s.outputs);
  for (Index client = 0; client < s.clients; ++client) {
    const Index at = client * s.batch;
    const float* g =
        through_relu_and_bias(op.dy + at * s.outputs, s.relu ? op.y + at * s.outputs : nullptr,
                              s.batch, s.outputs, room.data(), op.d_bias, client);
    const bool to_input = op.dx != nullptr;
    const bool to_weight = op.d_weight.data != nullptr;
    if (s.batch > small_batch) {
      backward_by_products(op, client, g);
    } else if (to_input && to_weight) {
      backward_by_sweeps<true, true>(op, client, g);
    } else if (to_input) {
      backward_by_sweeps<true, false>(op, client, g);
    } else if (to_weight) {
      backward_by_sweeps<false, true>(op, client, g);
    }
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
