// Dense layers. A small batch does little arithmetic for each weight, so its kernels read the
// weights once, where they lie. A large one repays the repacking for ordinary matrix products.

#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/linear.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/matrix-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index small_batch = 32;

// Interleaves the rows of x a stretch of `width` at a time, with zeros past their end. The kernels
// then read one stream, where rows a power of two apart would evict each other from the cache.
void interleave(const float* x, Index row, Index rows, Index columns, Index width, float* to) {
  for (Index first = 0; first < columns; first += width) {
    for (Index i = 0; i < rows; ++i) {
      for (Index k = first; k < first + width; k += lanes, to += lanes) {
        store(k < columns ? load(x + i * row + k, columns - k) : zero(), to);
      }
    }
  }
}

// Forward: each output is the dot product of a row of x with a row of the weights.

constexpr int dot_rows = max_sums < 24 ? 4 : 5;
constexpr int dot_outputs = max_sums < 24 ? 3 : 5;

// totals[i] = the sum of v[i]'s lanes. Folding pairs of vectors shares the shuffles among them.
template <int Count, Index Width = lanes>
HWY_INLINE void sum_each(const Vector (&v)[Count], float* totals) {
  if constexpr (Width == 1) {
    FEDENGINE_UNROLL for (int i = 0; i < Count; ++i) store(v[i], totals + i * lanes);
  } else {
#if HWY_TARGET != HWY_SCALAR
    Vector folded[(Count + 1) / 2];
    FEDENGINE_UNROLL for (int i = 0; i < Count; i += 2) {
      const Vector other = v[i + 1 < Count ? i + 1 : i];
      folded[i / 2] =
          hn::Add(hn::ConcatEven(Floats(), other, v[i]), hn::ConcatOdd(Floats(), other, v[i]));
    }
    sum_each<(Count + 1) / 2, Width / 2>(folded, totals);
#endif
  }
}

// totals [Rows, dot_outputs] from interleaved rows. It prefetches three rows from `ahead` on.
template <int Rows>
HWY_NOINLINE void dot_tile(const float* x, const float* const (&w)[dot_outputs], Index inputs,
                           const float* ahead, float* totals) {
  Vector sums[Rows * dot_outputs];
  FEDENGINE_UNROLL for (Vector& sum : sums) sum = zero();
  const auto add = [&](Index k, Index count) HWY_ATTR __attribute__((always_inline)) {
    Vector weights[dot_outputs];
    FEDENGINE_UNROLL for (int j = 0; j < dot_outputs; ++j) weights[j] = load(w[j] + k, count);
    FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector row = load(x + k * Rows + i * lanes);
      FEDENGINE_UNROLL for (int j = 0; j < dot_outputs; ++j) {
        sums[i * dot_outputs + j] = hn::MulAdd(row, weights[j], sums[i * dot_outputs + j]);
      }
    }
  };
  Index k = 0;
  for (; k + lanes <= inputs; k += lanes) {
    FEDENGINE_UNROLL for (Index at = 0; at < 3 * lanes; at += 16)
        __builtin_prefetch(ahead + 3 * k + at, 0, 2);
    add(k, lanes);
  }
  if (k < inputs) add(k, inputs - k);
  sum_each(sums, totals);
}

void forward_by_dots(const LinearShape& s, const float* x, const float* weight, float* y) {
  const Index padded = round_up(s.inputs, lanes);
  const Scratch<> packed(s.batch * padded);
  for (Index i = 0, rows = 0; i < s.batch; i += rows) {
    rows = next_piece(s.batch - i, dot_rows);
    interleave(x + i * s.inputs, s.inputs, rows, s.inputs, lanes, &packed[i * padded]);
  }
  const Index work = s.batch * s.outputs * padded / lanes;
  parallel_ranges(ceil_div(s.outputs, dot_outputs), work, [&](Index begin, Index end) HWY_ATTR {
    for (Index first = begin * dot_outputs; first < end * dot_outputs; first += dot_outputs) {
      const Index outputs = std::min<Index>(dot_outputs, s.outputs - first);
      const float* w[dot_outputs];
      for (Index j = 0; j < dot_outputs; ++j)
        w[j] = weight + (first + std::min(j, outputs - 1)) * s.inputs;
      const float* ahead = w[outputs - 1] + s.inputs;
      for (Index i = 0, rows = 0; i < s.batch; i += rows, ahead += 3 * s.inputs) {
        rows = next_piece(s.batch - i, dot_rows);
        float totals[round_up(Index{dot_rows} * dot_outputs, lanes)];
        with_constant<dot_rows>(rows, [&](auto height) HWY_ATTR {
          dot_tile<height()>(&packed[i * padded], w, s.inputs, ahead, totals);
        });
        for (Index r = 0; r < rows; ++r) {
          FEDENGINE_UNROLL for (int j = 0; j < dot_outputs; ++j) {
            if (j < outputs) y[(i + r) * s.outputs + first + j] = totals[r * dot_outputs + j];
          }
        }
      }
    }
  });
}

void forward_by_panels(const LinearShape& s, const float* x, const float* weight, float* y) {
  constexpr Index width = max_sums / 6 * lanes;
  constexpr Index height = 240;
  const Index blocks = ceil_div(s.batch, height);
  const Index work = s.batch * s.inputs * ceil_div(s.outputs, lanes);
  parallel_ranges(ceil_div(s.outputs, width) * blocks, work, [&](Index begin, Index end) {
    const Scratch<> panel(s.inputs * width);
    for (Index tile = begin; tile < end; ++tile) {
      const Index j = tile / blocks * width;
      const Index i = tile % blocks * height;
      const Index outputs = std::min(width, s.outputs - j);
      if (tile == begin || i == 0) {
        transpose(weight + j * s.inputs, s.inputs, outputs, s.inputs, panel.data(), width, outputs);
      }
      multiply({std::min(height, s.batch - i), outputs, s.inputs, x + i * s.inputs, s.inputs, 1,
                panel.data(), width, y + i * s.outputs + j, s.outputs});
    }
  });
}

void linear_forward(const LinearForward& op) {
  const LinearShape& s = op.shape;
  for (Index client = 0; client < s.clients; ++client) {
    float* y = op.y + client * s.batch * s.outputs;
    const auto multiply_out = s.batch <= small_batch ? forward_by_dots : forward_by_panels;
    multiply_out(s, op.x + client * s.batch * s.inputs, op.weight.of(client), y);
    for (Index i = 0; i < s.batch; ++i, y += s.outputs) {
      for (Index j = 0; j < s.outputs; j += lanes) {
        Vector v = load(y + j, s.outputs - j);
        if (op.bias.data != nullptr) v = hn::Add(v, load(op.bias.of(client) + j, s.outputs - j));
        store(s.relu ? relu(v) : v, y + j, s.outputs - j);
      }
    }
  }
}

// Backward: a few rows of weights stay in registers while the batch goes by, adding to dx and
// collecting their own gradient, so that each is read once and can be updated on the spot.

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

// `rows` are offsets into the weights, and `g` is [batch, sweep_rows].
template <int Rows, bool WithDx, bool WithDw>
HWY_NOINLINE void sweep_tile(const Sweep& sweep, const Index* rows, const float* g) {
  constexpr int vectors = sweep_vectors(WithDx && WithDw);
  const Sweep s = sweep;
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
    FEDENGINE_UNROLL for (int i = 0; WithDw && i < Rows; ++i) {
      FEDENGINE_UNROLL for (int j = 0; j < vectors; ++j) {
        put(sums[i][j], splat(s.scale), s.accumulate, s.target + rows[i] + first + j * lanes,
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

}  // namespace

void provide_linear(Backend& backend) {
  backend.provide<LinearForward>(linear_forward);
  backend.provide<LinearBackward>(linear_backward);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
