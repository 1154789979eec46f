// The backward pass behind max pooling, where only one output in four has a gradient. For the
// weights, each lane is a filter with its own winner. The four pixels that a tap sees across a
// window are stored side by side, and one shuffle gives each lane the pixel under its winner.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_pooled_backward.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_taps = 9;
constexpr int max_vectors = max_sums / tile_taps;

using Choice = hn::Vec<Integers>;

#if HWY_TARGET == HWY_SCALAR
using Quad = const float*;
HWY_INLINE Quad load_quad(const float* quad) { return quad; }
HWY_INLINE Choice choice_of(Choice winner) { return winner; }
HWY_INLINE Vector choose(Quad quad, Choice choice) { return splat(quad[hn::GetLane(choice)]); }
#else
using Quad = Choice;
HWY_INLINE Quad load_quad(const float* quad) {
  return hn::BitCast(Integers(), hn::LoadDup128(Floats(), quad));
}
// The indices of the winning float's four bytes.
HWY_INLINE Choice choice_of(Choice winner) {
  return hn::Add(hn::Mul(winner, hn::Set(Integers(), 0x04040404)), hn::Set(Integers(), 0x03020100));
}
HWY_INLINE Vector choose(Quad quad, Choice choice) {
  return hn::BitCast(Floats(), hn::TableLookupBytes(quad, choice));
}
#endif

void make_quads(const float* x, const Frame& frame, float* quads) {
  const Index right = frame.shape.stride * frame.pixel;
  const Index down = frame.shape.stride * frame.row;
  const Index count = frame.image - down - right;
  for (Index i = 0; i < count; i += lanes) {
    hn::StoreInterleaved4(load(x + i, count - i), load(x + i + right, count - i),
                          load(x + i + down, count - i), load(x + i + down + right, count - i),
                          Floats(), quads + 4 * i);
  }
}

struct Image {
  const float* quads;
  const Index* origins;
  Index windows;
  const float* g;
  const std::uint8_t* winners;
  Index filters;
};

// Adds to totals [tile_taps, row] for Vectors of filters from `filter` on.
template <int Vectors>
HWY_NOINLINE void add_tile(const Image& image, const Index* taps, Index filter, float* totals,
                           Index row) {
  const float* quads[tile_taps];
  Vector sums[tile_taps][Vectors];
  FEDENGINE_UNROLL for (int i = 0; i < tile_taps; ++i) {
    quads[i] = image.quads + 4 * taps[i];
    FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] =
        load(totals + i * row + j * lanes);
  }
  for (Index window = 0; window < image.windows; ++window) {
    Vector g[Vectors];
    Choice choice[Vectors];
    FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
      const Index at = window * image.filters + filter + j * lanes;
      // Whole vectors load faster. The next window's values only reach the totals' spare columns.
      const Index count = j + 1 < Vectors ? lanes : image.windows * image.filters - at;
      g[j] = load(image.g + at, count);
      // Where there is no winner g is zero, and any pixel will do.
      const Choice winner = load_winners(image.winners + at, count);
      choice[j] = choice_of(hn::And(winner, hn::Set(Integers(), 3)));
    }
    const Index origin = 4 * image.origins[window];
    FEDENGINE_UNROLL for (int i = 0; i < tile_taps; ++i) {
      const Quad quad = load_quad(quads[i] + origin);
      FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
        sums[i][j] = hn::MulAdd(choose(quad, choice[j]), g[j], sums[i][j]);
      }
    }
  }
  FEDENGINE_UNROLL for (int i = 0; i < tile_taps; ++i) {
    FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j)
        store(sums[i][j], totals + i * row + j * lanes);
  }
}

void weight_gradient(const BackwardPass& pass) {
  const ConvShape& s = pass.shape;
  const Frame frame(s);
  const Index windows = s.y_height() * s.y_width();
  const Index padded_taps = round_up(s.taps(), tile_taps);
  const Scratch<> room(frame.room());
  const Scratch<Index> origins(s.batch * windows);
  const Scratch<Index> taps(padded_taps);
  const float* x = frame.enter(pass.x, room.data());
  frame.list_origins(s.y_height(), s.y_width(), 2 * s.stride, origins.data());
  std::fill_n(taps.data(), padded_taps, 0);
  frame.list_taps(taps.data());

  // Each fixed group of images has its own totals [taps, filters], whichever thread takes it.
  const Index group = std::max<Index>(ceil_div(s.batch, 16), 2);
  const Index groups = ceil_div(s.batch, group);
  const Index row = round_up(s.filters, lanes);
  const Index size = padded_taps * row;
  const Scratch<> totals(groups * size);
  parallel_ranges(groups, s.batch * windows * size / lanes, [&](Index begin, Index end) {
    const Scratch<> quads(4 * (frame.image + lanes));
    std::fill(&totals[begin * size], totals.data() + end * size, 0.0F);
    for (Index n = begin * group; n < std::min(s.batch, end * group); ++n) {
      make_quads(x + n * frame.image, frame, quads.data());
      const Index at = n * windows * s.filters;
      const Image image{quads.data(), origins.data(),    windows,
                        pass.g + at,  pass.winners + at, s.filters};
      for (Index filter = 0; filter < row; filter += max_vectors * lanes) {
        for (Index tap = 0; tap < padded_taps; tap += tile_taps) {
          with_constant<max_vectors>((row - filter) / lanes, [&](auto width) {
            add_tile<width()>(image, &taps[tap], filter,
                              &totals[n / group * size + tap * row + filter], row);
          });
        }
      }
    }
  });
  put_by_filter(totals.data(), groups, size, pass);
}

// Writes out the gradient from before the pooling, zeros and all, and goes on as if there were
// none.
void input_gradient(const BackwardPass& pass) {
  ConvShape s = pass.shape;
  const Index height = s.y_height();
  const Index width = s.y_width();
  s.epilogue = Epilogue::none;
  const Index row = s.out_width() * s.filters;
  const Index image = s.out_height() * row;
  const Scratch<> g(s.batch * image);
  clear(g.data(), image == 4 * height * width * s.filters ? 0 : s.batch * image);
  parallel_ranges(s.batch * height, s.batch * image / 2, [&](Index begin, Index end) HWY_ATTR {
    const Index filters = s.filters;
    for (Index line = begin, at = begin * width * filters; line < end; ++line) {
      float* to = &g[line / height * image + line % height * 2 * row];
      for (Index x = 0; x < width; ++x, at += filters, to += 2 * filters) {
        for (Index f = 0; f < filters; f += lanes) {
          const Index count = filters - f;
          const Vector gradient = load(pass.g + at + f, count);
          const Choice winners = load_winners(pass.winners + at + f, count);
          FEDENGINE_UNROLL for (int i = 0; i < 4; ++i) {
            store(if_winner(winners, i, gradient), to + i / 2 * row + i % 2 * filters + f, count);
          }
        }
      }
    }
  });
  backward_dense({s, pass.x, pass.weight, nullptr, g.data(), pass.dx, {}, pass.client});
}

}  // namespace

void backward_pooled(const BackwardPass& pass) {
  if (pass.dx != nullptr) input_gradient(pass);
  if (pass.d_weight.data != nullptr) weight_gradient(pass);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
