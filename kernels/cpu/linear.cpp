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

// For a small batch, each output is the dot product of a row of x with a row of the weights.

constexpr int dot_rows = max_sums < 24 ? 4 : 5;
constexpr int dot_outputs = max_sums < 24 ? 3 : 5;
// The tiles of a batch of ten fetch the next weights between them.
constexpr int fetched_rows = ceil_div(dot_outputs, ceil_div(10, dot_rows));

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

// totals [Rows, dot_outputs] from interleaved rows. It prefetches some rows from `ahead` on.
template <int Rows>
HWY_NOINLINE void dot_tile(const float* x, const float* const (&w)[dot_outputs], Index inputs,
                           const float* ahead, Index weight_row, float* totals) {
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
    FEDENGINE_UNROLL for (int j = 0; j < fetched_rows; ++j)
        __builtin_prefetch(ahead + j * weight_row + k, 0, 2);
    add(k, lanes);
  }
  if (k < inputs) add(k, inputs - k);
  sum_each(sums, totals);
}

// The share of `inputs` from `input` on in the outputs from `begin` to `end`.
void add_dots(const LinearShape& s, const float* x, const float* weight, float* y, Index input,
              Index inputs, Index begin, Index end) {
  const Index padded = round_up(inputs, lanes);
  const Scratch<> packed(s.batch * padded);
  for (Index i = 0, rows = 0; i < s.batch; i += rows) {
    rows = next_piece(s.batch - i, dot_rows);
    interleave(x + i * s.inputs + input, s.inputs, rows, inputs, lanes, &packed[i * padded]);
  }
  for (Index first = begin; first < end; first += dot_outputs) {
    const Index outputs = std::min<Index>(dot_outputs, s.outputs - first);
    const float* w[dot_outputs];
    for (Index j = 0; j < dot_outputs; ++j)
      w[j] = weight + (first + std::min(j, outputs - 1)) * s.inputs + input;
    const float* ahead = w[outputs - 1] + s.inputs;
    for (Index i = 0, rows = 0, fetched = 0; i < s.batch; i += rows) {
      rows = next_piece(s.batch - i, dot_rows);
      float totals[round_up(Index{dot_rows} * dot_outputs, lanes)];
      with_constant<dot_rows>(rows, [&](auto height) HWY_ATTR {
        dot_tile<height()>(&packed[i * padded], w, inputs, ahead + fetched * s.inputs, s.inputs,
                           totals);
      });
      fetched = std::min<Index>(fetched + fetched_rows, dot_outputs - fetched_rows);
      for (Index r = 0; r < rows; ++r) {
        float* to = y + (i + r) * s.outputs + first;
        FEDENGINE_UNROLL for (int j = 0; j < dot_outputs; ++j) {
          if (j < outputs) to[j] = (input > 0 ? to[j] : 0.0F) + totals[r * dot_outputs + j];
        }
      }
    }
  }
}

void forward_by_dots(const LinearShape& s, const float* x, const float* weight, float* y) {
  // So many inputs at a time stay in the cache while the outputs go by.
  const Index depth = round_up(next_piece(s.inputs, 1024), lanes);
  const Index work = s.batch * s.outputs * ceil_div(s.inputs, lanes);
  parallel_ranges(ceil_div(s.outputs, dot_outputs), work, [&](Index begin, Index end) {
    for (Index input = 0; input < s.inputs; input += depth) {
      add_dots(s, x, weight, y, input, std::min(depth, s.inputs - input), begin * dot_outputs,
               end * dot_outputs);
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
    const auto multiply_out = s.batch <= 2 * small_batch ? forward_by_dots : forward_by_panels;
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

}  // namespace

void linear_backward(const LinearBackward& op);

void provide_linear(Backend& backend) {
  backend.provide<LinearForward>(linear_forward);
  backend.provide<LinearBackward>(linear_backward);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
