// A dense layer's backward pass. A small batch takes sweeps, which read each weight once. A large
// one takes two ordinary matrix products.

#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/linear.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/linear_backward.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/matrix-inl.hpp>
#include <fedengine/kernels/cpu/sweep-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

template <int Rows, bool WithDx, bool WithDw>
HWY_NOINLINE void sweep_tile(const Sweep& sweep, const Index* offsets, const float* g) {
  constexpr int vectors = sweep_width(WithDx && WithDw) / lanes;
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
    if (HWY_UNLIKELY(s.ahead != 0) && first % 16 == 0) {
      FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
        FEDENGINE_UNROLL for (Index j = 0; j < vectors * lanes; j += 16) {
          const Index at = rows[i] + first + j + s.ahead;
          if (WithDx) __builtin_prefetch(s.weight + at, 0, 2);
          if (WithDw && (!WithDx || s.target != s.weight)) __builtin_prefetch(s.target + at, 0, 2);
        }
      }
    }
    const float* gradients = g;
    for (Index at = first * s.batch; at < (first + vectors * lanes) * s.batch;
         at += vectors * lanes, gradients += s.g_row) {
      Vector x[vectors];
      Vector dx[vectors];
      FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
        x[j] = WithDw ? load(s.x + at + j * lanes) : zero();
        dx[j] = WithDx ? load(s.dx + at + j * lanes) : zero();
      }
      FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
        const Vector gradient = splat(gradients[i]);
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

void backward_by_sweeps(const LinearBackward& op, Index client, const float* g) {
  const LinearShape& s = op.shape;
  const GradientTarget& target = op.d_weight;
  const Index at = client * s.batch * s.inputs;
  const bool to_input = op.dx != nullptr;
  const bool to_weight = target.data != nullptr;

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
    if (to_weight && !target.accumulate && !any)
      std::fill_n(target.of(client) + unit * s.inputs, s.inputs, 0.0F);
  }

  const Index width = sweep_width(to_input && to_weight);
  const Index work = count * s.batch * s.inputs / lanes;
  parallel_ranges(ceil_div(s.inputs, width), work, [&](Index begin, Index end) HWY_ATTR {
    const Index first = begin * width;
    const Index columns = std::min(s.inputs, end * width) - first;
    const Index size = (end - begin) * width * s.batch;
    const Scratch<> x(2 * size);
    float* dx = x.data() + size;
    if (to_weight) interleave(op.x + at + first, s.inputs, s.batch, columns, width, x.data());
    std::fill_n(dx, to_input ? size : 0, 0.0F);
    const Sweep sweep{s.batch,
                      columns,
                      x.data(),
                      to_input ? dx : nullptr,
                      op.weight.of(client) + first,
                      to_weight ? target.of(client) + first : nullptr,
                      target.scale_of(client),
                      target.accumulate};
    for (Index i = 0; i < count; i += sweep_rows)
      sweep.run(count - i, &live[i], &tiled[i * s.batch]);
    for (Index k = 0; to_input && k < columns; k += width) {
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

void Sweep::run(Index rows, const Index* offsets, const float* g) const {
  with_constant<sweep_rows>(rows, [&](auto height) HWY_ATTR {
    if (dx == nullptr) return sweep_tile<height(), false, true>(*this, offsets, g);
    if (target == nullptr) return sweep_tile<height(), true, false>(*this, offsets, g);
    sweep_tile<height(), true, true>(*this, offsets, g);
  });
}

void linear_backward(const LinearBackward& op) {
  const LinearShape& s = op.shape;
  const Scratch<> room(s.batch * s.outputs);
  for (Index client = 0; client < s.clients; ++client) {
    const Index at = client * s.batch;
    const float* g =
        through_relu_and_bias(op.dy + at * s.outputs, s.relu ? op.y + at * s.outputs : nullptr,
                              s.batch, s.outputs, room.data(), op.d_bias, client);
    if (op.dx == nullptr && op.d_weight.data == nullptr) continue;
    (s.batch > small_batch ? backward_by_products : backward_by_sweeps)(op, client, g);
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
