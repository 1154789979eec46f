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

// The gradients of y that are not zero, unit by unit. Behind a ReLU that is half of them or fewer,
// and many units have none from any row of a small batch.
struct Terms {
  Terms(const LinearShape& s, const float* g)
      : live(s.outputs), ends(s.outputs), rows(s.outputs * s.batch), values(s.outputs * s.batch) {
    for (Index unit = 0; unit < s.outputs; ++unit) {
      const Index before = count;
      for (Index n = 0; n < s.batch; ++n) {
        const float value = g[n * s.outputs + unit];
        rows[count] = static_cast<std::int32_t>(n);
        values[count] = value;
        count += value != 0 ? 1 : 0;
      }
      live[units] = unit * s.inputs;
      ends[units] = static_cast<std::int32_t>(count);
      units += count > before ? 1 : 0;
    }
  }

  Index units = 0, count = 0;
  Scratch<Index> live;  // Where those units' weights start.
  Scratch<std::int32_t> ends, rows;
  Scratch<> values;
};

constexpr int term_vectors(bool with_dx) { return with_dx ? 4 : 8; }

// A Sweep over only the terms. Each costs a load for every product, which is all that the cache can
// feed, so it pays where enough of them are missing.
template <bool WithDx>
HWY_NOINLINE void sweep_terms(const Sweep& sweep, const Terms& terms) {
  constexpr Index width = term_vectors(WithDx) * lanes;
  const Sweep s = sweep;
  const std::int32_t* rows = terms.rows.data();
  const float* values = terms.values.data();
  for (Index unit = 0, begin = 0; unit < terms.units; begin = terms.ends[unit++]) {
    const Index end = terms.ends[unit];
    const float* weight = s.weight + terms.live[unit];
    float* target = s.target + terms.live[unit];
    const float* next =
        (WithDx ? s.weight : s.target) + terms.live[std::min(unit + 1, terms.units - 1)];
    const auto stretch = [&](auto vectors, Index first,
                             Index last) HWY_ATTR __attribute__((always_inline)) {
      constexpr int count = decltype(vectors)::value;
      Vector weights[count];
      Vector sums[count];
      FEDENGINE_UNROLL for (int j = 0; j < count; ++j) {
        if (j * lanes % 16 == 0) __builtin_prefetch(next + first + j * lanes);
        weights[j] =
            WithDx ? load(weight + first + j * lanes, j + 1 < count ? lanes : last) : zero();
        sums[j] = zero();
      }
      for (Index term = begin; term < end; ++term) {
        const Vector gradient = splat(values[term]);
        const Index at = first * s.batch + rows[term] * width;
        const float* x = s.x + at;
        FEDENGINE_UNROLL for (int j = 0; j < count; ++j) {
          sums[j] = hn::MulAdd(gradient, load(x + j * lanes), sums[j]);
          if constexpr (!WithDx) continue;
          float* dx = s.dx + at + j * lanes;
          store(hn::MulAdd(gradient, weights[j], load(dx)), dx);
        }
      }
      FEDENGINE_UNROLL for (int j = 0; j < count; ++j) {
        put(sums[j], splat(s.scale), s.accumulate, target + first + j * lanes,
            j + 1 < count ? lanes : last);
      }
    };
    Index first = 0;
    for (; first + width <= s.columns; first += width)
      stretch(std::integral_constant<int, term_vectors(WithDx)>(), first, lanes);
    if (const Index left = s.columns - first; left > 0) {
      with_constant<term_vectors(WithDx)>(ceil_div(left, lanes), [&](auto vectors) HWY_ATTR {
        stretch(vectors, first, left - (vectors() - 1) * lanes);
      });
    }
  }
}

void backward_by_sweeps(const LinearBackward& op, Index client, const float* g) {
  const LinearShape& s = op.shape;
  const GradientTarget& target = op.d_weight;
  const Index at = client * s.batch * s.inputs;
  const bool to_input = op.dx != nullptr;
  const bool to_weight = target.data != nullptr;

  const Terms terms(s, g);
  for (Index i = 0, from = 0; to_weight && !target.accumulate && i <= terms.units; ++i) {
    const Index to = i < terms.units ? terms.live[i] : s.outputs * s.inputs;
    std::fill(target.of(client) + from, target.of(client) + to, 0.0F);
    from = to + s.inputs;
  }
  // Past these percentages of terms, a tile that reuses its operands is faster.
  const bool sparse =
      to_weight && 100 * terms.count <= (to_input ? 50 : 80) * terms.units * s.batch;
  const Scratch<> tiled(round_up(terms.units, sweep_rows) * s.batch);
  for (Index i = 0; !sparse && i < terms.units; ++i) {
    float* to = &tiled[i / sweep_rows * sweep_rows * s.batch + i % sweep_rows];
    const float* from = g + terms.live[i] / s.inputs;
    for (Index n = 0; n < s.batch; ++n) to[n * sweep_rows] = from[n * s.outputs];
  }

  const Index width = sparse ? term_vectors(to_input) * lanes : sweep_width(to_input && to_weight);
  const auto sweep_columns = [&](Index first, Index columns) HWY_ATTR {
    const Index size = round_up(columns, width) * s.batch;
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
                      target.accumulate,
                      sweep_rows,
                      to_input ? 0 : 32};
    if (sparse) (to_input ? sweep_terms<true> : sweep_terms<false>)(sweep, terms);
    for (Index i = 0; !sparse && i < terms.units; i += sweep_rows)
      sweep.run(terms.units - i, &terms.live[i], &tiled[i * s.batch]);
    for (Index k = 0; to_input && k < columns; k += width) {
      for (Index n = 0; n < s.batch; ++n) {
        copy(dx + k * s.batch + n * width, op.dx + at + n * s.inputs + first + k,
             std::min(width, columns - k));
      }
    }
  };
  // The terms need x and dx in the first-level cache.
  constexpr Index cached = 6144;
  const Index most = sparse ? ceil_div(cached, (to_input ? 2 : 1) * s.batch * width) : s.inputs;
  const Index work = terms.units * s.batch * s.inputs / lanes;
  parallel_ranges(ceil_div(s.inputs, width), work, [&](Index begin, Index end) {
    for (Index count = 0; begin < end; begin += count) {
      count = next_piece(end - begin, most);
      sweep_columns(begin * width, std::min(count * width, s.inputs - begin * width));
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
