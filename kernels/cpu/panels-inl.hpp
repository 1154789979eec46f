// Products whose right-hand side is laid out once and used many times, often by very few rows.

// Included once for each instruction set; see targets.hpp.
#if defined(FEDENGINE_CPU_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FEDENGINE_CPU_PANELS_INL
#undef FEDENGINE_CPU_PANELS_INL
#else
#define FEDENGINE_CPU_PANELS_INL
#endif

#include <fedengine/kernels/cpu/matrix-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {

/// A matrix [depth, columns], cut into strips of columns that are each one stream in memory.
class Panels {
 public:
  Panels(Index depth, Index columns)
      : depth_(depth), columns_(columns), data_(depth * round_up(columns, strip)) {}

  void set_row(Index k, const float* row) const {
    for (Index j = 0; j < columns_; j += strip)
      copy(row + j, &data_[j * depth_ + k * strip], std::min(strip, columns_ - j));
  }
  void set(const float* matrix) const {
    for (Index k = 0; k < depth_; ++k) set_row(k, matrix + k * columns_);
  }
  /// From a matrix [columns, depth].
  void set_transposed(const float* matrix) const {
    for (Index j = 0; j < columns_; j += strip) {
      const Index count = std::min(strip, columns_ - j);
      transpose(matrix + j * depth_, depth_, count, depth_, &data_[j * depth_], strip, count);
    }
  }

  /// The left-hand side and the result, as in Product.
  struct Rows {
    Index count;
    const float* a;
    Index a_row;
    float* c;
    Index c_row;
    bool accumulate = false;
    float scale = 1;
    Index a_step = 1;
  };

  /// c = (accumulate ? c : 0) + scale * a times this. A row's result does not depend on the others.
  void multiply_rows(const Rows& r) const { multiply_rows(r, 0, depth_); }

  /// The same with only `depth` of this matrix's rows, from number `first` on.
  void multiply_rows(const Rows& r, Index first, Index depth) const {
    const auto from = [&](Index column) { return &data_[column * depth_ + first * strip]; };
    const Index whole = columns_ / strip * strip;
    Index j = 0;
    // A few rows take several strips at once, or they would wait on the latency of their sums.
    if (r.count <= 3) {
      with_constant<3>(r.count, [&](auto rows) HWY_ATTR {
        constexpr int strips = rows() == 1 ? 4 : 2;
        for (; j + strips * strip <= whole; j += strips * strip)
          tile<rows(), strips>(r, from(j), depth, 0, j);
      });
    }
    const Index pieces = ceil_div(r.count, max_rows);
    const Index height = r.count / pieces;
    const Index taller = r.count % pieces * (height + 1);
    for (; j < whole; j += strip) {
      for (Index i = 0, rows = 0; i < r.count; i += rows) {
        rows = i < taller ? height + 1 : height;
        with_constant<max_rows>(rows,
                                [&](auto n) HWY_ATTR { tile<n(), 1>(r, from(j), depth, i, j); });
      }
    }
    if (j == columns_) return;
    multiply({r.count, columns_ - j, depth, r.a, r.a_row, r.a_step, from(j), strip, r.c + j,
              r.c_row, r.scale, r.accumulate});
  }

 private:
  static constexpr int max_rows = 6;
  static constexpr int vectors = max_sums / max_rows;
  static constexpr Index strip = vectors * lanes;

  template <int Height, int Strips>
  HWY_NOINLINE void tile(const Rows& r, const float* b, Index depth, Index first_row,
                         Index first_column) const {
    constexpr int width = Strips * vectors;
    Vector sums[Height][width];
    FEDENGINE_UNROLL for (auto& row : sums) {
      FEDENGINE_UNROLL for (Vector& sum : row) sum = zero();
    }
    const float* a = r.a + first_row * r.a_row;
    for (Index k = depth; k > 0; --k, a += r.a_step, b += strip) {
      const auto right = [&](int j) HWY_ATTR {
        return load(b + j / vectors * depth_ * strip + j % vectors * lanes);
      };
      // Whichever side is shorter stays in registers.
      FEDENGINE_UNROLL for (int n = 0; n < Height * width; ++n) {
        const int i = Height < width ? n % Height : n / width;
        const int j = Height < width ? n / Height : n % width;
        sums[i][j] = hn::MulAdd(splat(a[i * r.a_row]), right(j), sums[i][j]);
      }
    }
    const Vector scale = splat(r.scale);
    const bool accumulate = r.accumulate;
    const Index c_row = r.c_row;
    float* c = r.c + first_row * c_row + first_column;
    FEDENGINE_UNROLL for (int i = 0; i < Height; ++i) {
      FEDENGINE_UNROLL for (int j = 0; j < width; ++j)
          put(sums[i][j], scale, accumulate, c + i * c_row + j * lanes, lanes);
    }
  }

  Index depth_, columns_;
  Scratch<> data_;
};

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
