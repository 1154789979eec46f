// Winograd convolution (Lavin and Gray, 2016) for 3x3 and 5x5 filters. A 2x2 tile of outputs, which
// is also a pooling window, takes 16 products a channel in place of 36, or 36 in place of 100:
//
//     tile = A^T [ sum over channels of (G w G^T) * (B^T x B) ] A
//
// The sum is one matrix product for each point of the transformed tile.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_winograd.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::Mul;
using hn::MulAdd;
using hn::NegMulAdd;
using hn::Sub;

// The transforms along one axis, by evaluation at 0, 1, -1 and infinity.
struct Size3 {
  static constexpr int taps = 3;
  static constexpr int points = 4;

  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&u)[4]) {
    const Vector even = Add(g[0], g[2]);
    u[0] = g[0];
    u[1] = Mul(Add(even, g[1]), splat(0.5F));
    u[2] = Mul(Sub(even, g[1]), splat(0.5F));
    u[3] = g[2];
  }
  static HWY_INLINE void input(const Vector (&d)[4], Vector (&v)[4]) {
    v[0] = Sub(d[0], d[2]);
    v[1] = Add(d[1], d[2]);
    v[2] = Sub(d[2], d[1]);
    v[3] = Sub(d[1], d[3]);
  }
  static HWY_INLINE void output(const Vector (&m)[4], Vector (&y)[2]) {
    y[0] = Add(m[0], Add(m[1], m[2]));
    y[1] = Sub(Sub(m[1], m[2]), m[3]);
  }
};

// At 0, 1, -1, 2, -2 and infinity.
struct Size5 {
  static constexpr int taps = 5;
  static constexpr int points = 6;

  static HWY_INLINE void filter(const Vector (&g)[5], Vector (&u)[6]) {
    const Vector even1 = Add(Add(g[0], g[2]), g[4]);
    const Vector odd1 = Add(g[1], g[3]);
    const Vector even2 = MulAdd(splat(16), g[4], MulAdd(splat(4), g[2], g[0]));
    const Vector odd2 = MulAdd(splat(4), g[3], g[1]);
    u[0] = Mul(g[0], splat(0.25F));
    u[1] = Mul(Add(even1, odd1), splat(-1.0F / 6));
    u[2] = Mul(Sub(even1, odd1), splat(-1.0F / 6));
    u[3] = Mul(MulAdd(splat(2), odd2, even2), splat(1.0F / 24));
    u[4] = Mul(NegMulAdd(splat(2), odd2, even2), splat(1.0F / 24));
    u[5] = g[4];
  }
  static HWY_INLINE void input(const Vector (&d)[6], Vector (&v)[6]) {
    const Vector even1 = NegMulAdd(splat(4), d[2], d[4]);
    const Vector odd1 = NegMulAdd(splat(4), d[1], d[3]);
    const Vector even2 = Sub(d[4], d[2]);
    const Vector odd2 = Sub(d[3], d[1]);
    v[0] = MulAdd(splat(4), Sub(d[0], d[2]), even2);
    v[1] = Add(even1, odd1);
    v[2] = Sub(even1, odd1);
    v[3] = MulAdd(splat(2), odd2, even2);
    v[4] = NegMulAdd(splat(2), odd2, even2);
    v[5] = NegMulAdd(splat(4), odd2, Sub(d[5], d[3]));
  }
  static HWY_INLINE void output(const Vector (&m)[6], Vector (&y)[2]) {
    y[0] = Add(Add(m[0], Add(m[1], m[2])), Add(m[3], m[4]));
    y[1] = MulAdd(splat(2), Sub(m[3], m[4]), Add(Sub(m[1], m[2]), m[5]));
  }
};

// Transforms the square read(y, x) of In x In along both axes, into write(y, x, value).
template <int In, int Out, void (*Transform)(const Vector (&)[In], Vector (&)[Out]), class Read,
          class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Vector columns[Out][In];
  FEDENGINE_UNROLL for (int y = 0; y < In; ++y) {
    Vector in[In];
    Vector out[Out];
    FEDENGINE_UNROLL for (int x = 0; x < In; ++x) in[x] = read(y, x);
    Transform(in, out);
    FEDENGINE_UNROLL for (int x = 0; x < Out; ++x) columns[x][y] = out[x];
  }
  FEDENGINE_UNROLL for (int x = 0; x < Out; ++x) {
    Vector out[Out];
    Transform(columns[x], out);
    FEDENGINE_UNROLL for (int y = 0; y < Out; ++y) write(y, x, out[y]);
  }
}

template <class Size>
class Winograd {
 public:
  explicit Winograd(const ForwardPass& pass)
      : pass_(pass),
        s_(pass.shape),
        rows_(s_.pooled() ? s_.y_height() : ceil_div(s_.y_height(), 2)),
        columns_(s_.pooled() ? s_.y_width() : ceil_div(s_.y_width(), 2)),
        channels_(round_up(s_.channels, lanes)),
        filters_(round_up(s_.filters, lanes)),
        // One line more than it needs, or the planes would compete for the same cache sets.
        plane_(s_.channels * filters_ + 16) {}

  void run() const {
    const Scratch<> u(area * plane_);
    const Index vectors = filters_ / lanes;
    parallel_ranges(vectors, vectors * s_.taps() * 16, [&](Index begin, Index end) {
      for (Index j = begin; j < end; ++j) transform_filters(j * lanes, u.data());
    });

    // Half a tile may hang over the edge.
    const bool overhangs = 2 * rows_ > s_.out_height() || 2 * columns_ > s_.out_width();
    const Frame frame(s_, s_.channels, overhangs ? 1 : 0);
    const Index tiles = s_.batch * rows_ * columns_;
    const Scratch<> room(frame.room());
    const Scratch<Index> origins(tiles);
    const float* x = frame.enter(pass_.x, room.data());
    frame.list_origins(rows_, columns_, 2, origins.data());

    const Index work = tiles * area * s_.channels * vectors;
    parallel_ranges(ceil_div(tiles, 6), work, [&](Index begin, Index end) {
      constexpr Index chunk = 24;  // Its transformed tiles stay in the second-level cache.
      const Scratch<> v(chunk * area * channels_);
      const Scratch<> m(chunk * area * filters_);
      const Index last = std::min(tiles, end * 6);
      for (Index first = begin * 6; first < last; first += chunk) {
        const Index count = std::min(chunk, last - first);
        for (Index t = 0; t < count; ++t) {
          transform_input(x + origins[first + t], frame, &v[t * area * channels_]);
        }
        for (Index point = 0; point < area; ++point) {
          multiply({count, filters_, s_.channels, &v[point * channels_], area * channels_, 1,
                    &u[point * plane_], filters_, &m[point * filters_], area * filters_});
        }
        for (Index t = 0; t < count; ++t) transform_output(&m[t * area * filters_], first + t);
      }
    });
  }

 private:
  static constexpr int points = Size::points;
  static constexpr Index area = Index{points} * points;

  // One vector of filters into u [area, channels, filters].
  void transform_filters(Index filter, float* u) const {
    const Scratch<> panel(s_.taps() * lanes);
    transpose(pass_.weight + filter * s_.taps(), s_.taps(), std::min(lanes, s_.filters - filter),
              s_.taps(), panel.data(), lanes, lanes);
    const Index tap = s_.channels * lanes;
    const Index plane = plane_;
    for (Index c = 0; c < s_.channels; ++c) {
      const float* from = &panel[c * lanes];
      float* to = u + c * filters_ + filter;
      transform_square<Size::taps, points, Size::filter>(
          [=](int y, int x) HWY_ATTR { return load(from + (y * Size::taps + x) * tap); },
          [=](int y, int x, Vector value)
              HWY_ATTR { store(value, to + (y * points + x) * plane); });
    }
  }

  // One tile into v [area, channels].
  void transform_input(const float* origin, const Frame& frame, float* v) const {
    const Index row = frame.row;
    const Index pixel = frame.pixel;
    const Index channels = channels_;
    const auto transform = [=](Index c, Index count) HWY_ATTR __attribute__((always_inline)) {
      transform_square<points, points, Size::input>(
          [=](int y, int x) HWY_ATTR { return load(origin + y * row + x * pixel + c, count); },
          [=](int y, int x, Vector value)
              HWY_ATTR { store(value, v + (y * points + x) * channels + c); });
    };
    Index c = 0;
    for (; c + lanes <= pixel; c += lanes) transform(c, lanes);
    if (c < pixel) transform(c, pixel - c);
  }

  // From m [area, filters] to y.
  void transform_output(const float* m, Index tile) const {
    const Index filters = filters_;
    for (Index j = 0; j < filters; j += lanes) {
      const Vector bias = load(pass_.bias + j);
      Vector window[4];
      transform_square<points, 2, Size::output>(
          [=](int y, int x) HWY_ATTR { return load(m + (y * points + x) * filters + j); },
          [&](int y, int x, Vector value) HWY_ATTR { window[2 * y + x] = Add(value, bias); });
      if (s_.pooled()) {
        store_pooled(window, pass_, tile * s_.filters + j, s_.filters - j);
      } else {
        store_tile(window, tile, j);
      }
    }
  }

  HWY_INLINE void store_tile(const Vector (&window)[4], Index tile, Index filter) const {
    const Index height = height_;
    const Index width = width_;
    const Index image = tile / (rows_ * columns_);
    FEDENGINE_UNROLL for (int i = 0; i < 4; ++i) {
      const Index y = tile / columns_ % rows_ * 2 + i / 2;
      const Index x = tile % columns_ * 2 + i % 2;
      if (y >= height || x >= width) continue;
      store_unpooled(window[i], pass_, ((image * height + y) * width + x) * s_.filters + filter,
                     s_.filters - filter);
    }
  }

  const ForwardPass& pass_;
  const ConvShape& s_;
  Index rows_, columns_;      // Of tiles in an image.
  Index channels_, filters_;  // In whole vectors.
  Index plane_;
  Index height_ = s_.y_height();
  Index width_ = s_.y_width();
};

}  // namespace

// The transforms only pay when there are enough channels, filters and tiles to share them.
bool suits_winograd(const ConvShape& s) {
  return s.stride == 1 && s.kernel_height == s.kernel_width &&
         (s.kernel_width == 3 || s.kernel_width == 5) && s.channels >= 12 && s.filters >= 16 &&
         s.batch * (s.out_height() / 2) * (s.out_width() / 2) >= 16;
}

void forward_winograd(const ForwardPass& pass) {
  if (pass.shape.kernel_width == 3) {
    Winograd<Size3>(pass).run();
  } else {
    Winograd<Size5>(pass).run();
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
