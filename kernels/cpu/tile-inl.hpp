// The innermost part of a matrix product: a tile of the result, summed in registers.

// Included once for each instruction set; see targets.hpp.
#if defined(FEDENGINE_CPU_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FEDENGINE_CPU_TILE_INL
#undef FEDENGINE_CPU_TILE_INL
#else
#define FEDENGINE_CPU_TILE_INL
#endif

#include <fedengine/kernels/cpu/matrix-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {

/// sums = a b, with the operands as in Product. The vectors of a row of b are in so many `Strips`,
/// which start `gap` elements apart.
template <int Strips = 1, class Tag, class Sum, int Rows, int Vectors, class Real>
HWY_INLINE void sum_products(Tag tag, Sum (&sums)[Rows][Vectors], Index depth, const Real* a,
                             Index a_row, Index a_step, const Real* b, Index b_row, Index gap = 0) {
  constexpr int in_strip = Vectors / Strips;
  constexpr Index size = hn::MaxLanes(Tag());
  FEDENGINE_UNROLL for (auto& row : sums) {
    FEDENGINE_UNROLL for (Sum& sum : row) sum = hn::Zero(tag);
  }
  for (Index k = depth; k > 0; --k, a += a_step, b += b_row) {
    // Whichever side is shorter stays in registers.
    FEDENGINE_UNROLL for (int n = 0; n < Rows * Vectors; ++n) {
      const int i = Rows < Vectors ? n % Rows : n / Vectors;
      const int j = Rows < Vectors ? n / Rows : n % Vectors;
      const Sum right = hn::LoadU(tag, b + j / in_strip * gap + j % in_strip * size);
      sums[i][j] = hn::MulAdd(hn::Set(tag, a[i * a_row]), right, sums[i][j]);
    }
  }
}

/// Rows x Vectors of a product, from its row number `row` on. `p.b` has whole vectors, and only
/// the last of them may go past `p.columns`.
template <int Rows, int Vectors, int Strips = 1>
HWY_NOINLINE void multiply_tile(const Product& p, Index row, Index gap = 0) {
  Vector sums[Rows][Vectors];
  sum_products<Strips>(Floats(), sums, p.depth, p.a + row * p.a_row, p.a_row, p.a_step, p.b,
                       p.b_row, gap);
  const Vector scale = splat(p.scale);
  const Index last = p.columns - (Vectors - 1) * lanes;
  const Index c_row = p.c_row;
  const bool accumulate = p.accumulate;
  float* c = p.c + row * c_row;
  FEDENGINE_UNROLL for (int i = 0; i < Rows; ++i) {
    FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
      put(sums[i][j], scale, accumulate, c + i * c_row + j * lanes, j + 1 < Vectors ? lanes : last);
    }
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
