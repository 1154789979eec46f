// The transforms of Winograd's convolution, derived at compile time from the points that they use.

// Included once for each instruction set; see targets.hpp.
#if defined(FEDENGINE_CPU_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FEDENGINE_CPU_WINOGRAD_INL
#undef FEDENGINE_CPU_WINOGRAD_INL
#else
#define FEDENGINE_CPU_WINOGRAD_INL
#endif

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {

/// A transform along one axis. Its rows belong to the points 0, +p, -p, +q, -q, ..., infinity.
template <int Points, int Size>
struct Transform {
  static constexpr int points = Points;
  static constexpr int size = Size;
  double at[Points][Size] = {};
};

/// The points that lose the least in float32. With 8 of them, an output's error is typically four
/// times a direct sum's, and a weight gradient's more; the bound is 36 times.
template <int Points>
constexpr double point(int index) {
  constexpr double six[] = {0, 0.75, -0.75, 1.5, -1.5};
  constexpr double eight[] = {0, 0.5, -0.5, 1, -1, 2, -2};
  return Points == 6 ? six[index] : eight[index];
}

/// Evaluates a polynomial of Size coefficients at each point. With `scaled` it also divides by the
/// denominator of that point's Lagrange polynomial.
template <int Points, int Size>
constexpr Transform<Points, Size> evaluation(bool scaled) {
  Transform<Points, Size> t;
  for (int i = 0; i + 1 < Points; ++i) {
    double value = 1;
    for (int other = 0; scaled && other + 1 < Points; ++other) {
      if (other != i) value /= point<Points>(i) - point<Points>(other);
    }
    for (int j = 0; j < Size; ++j, value *= point<Points>(i)) t.at[i][j] = value;
  }
  t.at[Points - 1][Size - 1] = 1;
  return t;
}

/// The numerators of the Lagrange polynomials: the product of (x - p) over the other finite points.
template <int Points>
constexpr Transform<Points, Points> interpolation() {
  Transform<Points, Points> t;
  for (int i = 0; i < Points; ++i) {
    t.at[i][0] = 1;
    for (int other = 0; other + 1 < Points; ++other) {
      for (int j = Points - 1; other != i && j >= 0; --j) {
        t.at[i][j] = (j > 0 ? t.at[i][j - 1] : 0) - point<Points>(other) * t.at[i][j];
      }
    }
  }
  return t;
}

/// A sum whose coefficients are known when it is compiled, so that zeros and ones cost nothing.
struct Terms {
  HWY_INLINE void add(double coefficient, Vector v) {
    if (coefficient == 0) return;
    const Vector c = splat(static_cast<float>(coefficient));
    if (empty) {
      sum = coefficient == 1 ? v : hn::Mul(c, v);
    } else {
      sum = coefficient == 1 ? hn::Add(v, sum) : hn::MulAdd(c, v, sum);
    }
    empty = false;
  }

  Vector sum;
  bool empty;
};

/// out = T in. The rows of +p and -p differ only in the sign of their odd columns.
template <const auto& T>
struct Apply {
  static constexpr int inputs = T.size;
  static constexpr int outputs = T.points;

  static HWY_INLINE Vector row(int i, int first, int step, const Vector (&in)[inputs]) {
    Terms terms{zero(), true};
    FEDENGINE_UNROLL for (int j = inputs - 1; j >= 0; --j) {
      if (j % step == first) terms.add(T.at[i][j], in[j]);
    }
    return terms.sum;
  }
  static HWY_INLINE void run(const Vector (&in)[inputs], Vector (&out)[outputs]) {
    out[0] = row(0, 0, 1, in);
    FEDENGINE_UNROLL for (int i = 1; i + 1 < outputs; i += 2) {
      const Vector even = row(i, 0, 2, in);
      const Vector odd = row(i, 1, 2, in);
      out[i] = hn::Add(even, odd);
      out[i + 1] = hn::Sub(even, odd);
    }
    out[outputs - 1] = row(outputs - 1, 0, 1, in);
  }
};

/// out = T^T in, which is also the backward pass of Apply.
template <const auto& T>
struct ApplyTransposed {
  static constexpr int inputs = T.points;
  static constexpr int outputs = T.size;

  static HWY_INLINE void run(const Vector (&in)[inputs], Vector (&out)[outputs]) {
    FEDENGINE_UNROLL for (int j = 0; j < outputs; ++j) {
      Terms terms{zero(), true};
      terms.add(T.at[inputs - 1][j], in[inputs - 1]);
      terms.add(T.at[0][j], in[0]);
      FEDENGINE_UNROLL for (int i = 1; i + 1 < inputs; i += 2) {
        terms.add(T.at[i][j], j % 2 == 0 ? hn::Add(in[i], in[i + 1]) : hn::Sub(in[i], in[i + 1]));
      }
      out[j] = terms.sum;
    }
  }
};

/// A square of vectors in memory, of which only the first `count` lanes exist.
template <class Float>
struct Square {
  Float* data;
  Index down, right;
  Index count = lanes;
};

/// Transforms `from` along both axes, and does to = (accumulate ? to : 0) + scale * that.
template <class Along, bool Ragged>
HWY_NOINLINE void transform_square(const Square<const float>& from, const Square<float>& to,
                                   float scale, bool accumulate) {
  const auto [source, down, right, count] = from;
  Vector half[Along::outputs][Along::inputs];
  for (int x = 0; x < Along::inputs; ++x) {
    Vector in[Along::inputs];
    Vector out[Along::outputs];
    FEDENGINE_UNROLL for (int y = 0; y < Along::inputs; ++y) {
      in[y] = load(source + y * down + x * right, Ragged ? count : lanes);
    }
    Along::run(in, out);
    FEDENGINE_UNROLL for (int y = 0; y < Along::outputs; ++y) half[y][x] = out[y];
  }
  const auto [target, to_down, to_right, to_count] = to;
  for (int y = 0; y < Along::outputs; ++y) {
    Vector out[Along::outputs];
    Along::run(half[y], out);
    float* row = target + y * to_down;
    if (scale == 1 && !accumulate) {
      FEDENGINE_UNROLL for (int x = 0; x < Along::outputs; ++x) {
        store(out[x], row + x * to_right, Ragged ? to_count : lanes);
      }
    } else {
      FEDENGINE_UNROLL for (int x = 0; x < Along::outputs; ++x) {
        put(out[x], splat(scale), accumulate, row + x * to_right, Ragged ? to_count : lanes);
      }
    }
  }
}

template <class Along>
HWY_INLINE void transform(const Square<const float>& from, const Square<float>& to, float scale = 1,
                          bool accumulate = false) {
  if (from.count >= lanes && to.count >= lanes) {
    transform_square<Along, false>(from, to, scale, accumulate);
  } else {
    transform_square<Along, true>(from, to, scale, accumulate);
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
