#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/pool.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

// The pixels from `top` and `left` up to, but without, `bottom` and `right`.
struct Window {
  Index top, left, bottom, right;
};

// Calls body(a window, where its image starts in x, where its channels start in y) for the rows of
// windows from `begin` to `end`, which are numbered through all the images.
template <class Body>
HWY_INLINE void for_each_window(const PoolShape& s, Index begin, Index end, const Body& body) {
  const Index height = s.out_height();
  const Index width = s.out_width();
  for (Index row = begin; row < end; ++row) {
    const Index image = row / height * s.height * s.width * s.channels;
    const Index top = row % height * s.stride - s.padding;
    for (Index column = 0; column < width; ++column) {
      const Index left = column * s.stride - s.padding;
      body(Window{std::max<Index>(top, 0), std::max<Index>(left, 0),
                  std::min(s.height, top + s.kernel), std::min(s.width, left + s.kernel)},
           image, (row * width + column) * s.channels);
    }
  }
}

template <class Body>
void for_all_windows(const PoolShape& s, const Body& body) {
  const Index work = s.images * s.height * s.width * s.channels / 2;
  parallel_ranges(s.images * s.out_height(), work,
                  [&](Index begin, Index end) HWY_ATTR { for_each_window(s, begin, end, body); });
}

void max_pool_forward(const MaxPoolForward& op) {
  const PoolShape& s = op.shape;
  for_all_windows(s, [&](const Window& window, Index image, Index at) HWY_ATTR {
    const Integers integers;
    for (Index c = 0; c < s.channels; c += lanes) {
      Vector best = splat(-INFINITY);
      auto winner =
          hn::Set(integers, static_cast<std::int32_t>(window.top * s.width + window.left));
      for (Index y = window.top; y < window.bottom; ++y) {
        for (Index x = window.left; x < window.right; ++x) {
          const Index pixel = y * s.width + x;
          const Vector v = load(op.x + image + pixel * s.channels + c, s.channels - c);
          const auto wins = hn::Or(hn::Gt(v, best), hn::IsNaN(v));
          best = hn::IfThenElse(wins, v, best);
          winner = hn::IfThenElse(hn::RebindMask(integers, wins),
                                  hn::Set(integers, static_cast<std::int32_t>(pixel)), winner);
        }
      }
      store(best, op.y + at + c, s.channels - c);
      store_some(winner, integers, op.winners + at + c, s.channels - c);
    }
  });
}

void max_pool_backward(const MaxPoolBackward& op) {
  const PoolShape& s = op.shape;
  const Index windows = s.out_height() * s.out_width();
  const Index image = s.height * s.width * s.channels;
  parallel_ranges(s.images, s.images * image, [&](Index begin, Index end) {
    for (Index n = begin; n < end; ++n) {
      float* dx = op.dx + n * image;
      std::fill_n(dx, image, 0.0F);
      for (Index window = n * windows; window < (n + 1) * windows; ++window) {
        for (Index c = 0, at = window * s.channels; c < s.channels; ++c, ++at) {
          dx[op.winners[at] * s.channels + c] += op.dy[at];
        }
      }
    }
  });
}

void average_pool_forward(const AveragePoolForward& op) {
  const PoolShape& s = op.shape;
  const float share = s.share();
  for_all_windows(s, [&](const Window& window, Index image, Index at) HWY_ATTR {
    for (Index c = 0; c < s.channels; c += lanes) {
      Vector sum = zero();
      for (Index y = window.top; y < window.bottom; ++y) {
        for (Index x = window.left; x < window.right; ++x) {
          const float* from = op.x + image + (y * s.width + x) * s.channels + c;
          sum = hn::Add(sum, load(from, s.channels - c));
        }
      }
      store(hn::Mul(sum, splat(share)), op.y + at + c, s.channels - c);
    }
  });
}

void average_pool_backward(const AveragePoolBackward& op) {
  const PoolShape& s = op.shape;
  const Index size = s.height * s.width * s.channels;
  const float share = s.share();
  const auto spread = [&](const Window& window, Index image, Index at) HWY_ATTR {
    for (Index c = 0; c < s.channels; c += lanes) {
      const Vector dy = load(op.dy + at + c, s.channels - c);
      for (Index y = window.top; y < window.bottom; ++y) {
        for (Index x = window.left; x < window.right; ++x) {
          float* to = op.dx + image + (y * s.width + x) * s.channels + c;
          put(dy, splat(share), /*accumulate=*/true, to, s.channels - c);
        }
      }
    }
  };
  // Windows may overlap, so one thread takes a whole image.
  parallel_ranges(s.images, s.images * size / 2, [&](Index begin, Index end) HWY_ATTR {
    for (Index n = begin; n < end; ++n) {
      std::fill_n(op.dx + n * size, size, 0.0F);
      for_each_window(s, n * s.out_height(), (n + 1) * s.out_height(), spread);
    }
  });
}

}  // namespace

void provide_pool(Backend& backend) {
  backend.provide<MaxPoolForward>(max_pool_forward);
  backend.provide<MaxPoolBackward>(max_pool_backward);
  backend.provide<AveragePoolForward>(average_pool_forward);
  backend.provide<AveragePoolBackward>(average_pool_backward);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
