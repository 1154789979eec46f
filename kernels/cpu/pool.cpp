#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/pool.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

// One window, for the channels from `c` on.
HWY_INLINE void pool_window(const MaxPoolForward& op, const float* image, Index top, Index left,
                            Index c, Index at) {
  const PoolShape& s = op.shape;
  const Integers integers;
  const Index first_y = std::max<Index>(top, 0);
  const Index first_x = std::max<Index>(left, 0);
  Vector best = splat(-INFINITY);
  auto winner = hn::Set(integers, static_cast<std::int32_t>(first_y * s.width + first_x));
  for (Index y = first_y; y < std::min(s.height, top + s.kernel); ++y) {
    for (Index x = first_x; x < std::min(s.width, left + s.kernel); ++x) {
      const Index pixel = y * s.width + x;
      const Vector v = load(image + pixel * s.channels + c, s.channels - c);
      const auto wins = hn::Or(hn::Gt(v, best), hn::IsNaN(v));
      best = hn::IfThenElse(wins, v, best);
      winner = hn::IfThenElse(hn::RebindMask(integers, wins),
                              hn::Set(integers, static_cast<std::int32_t>(pixel)), winner);
    }
  }
  store(best, op.y + at + c, s.channels - c);
  store_some(winner, integers, op.winners + at + c, s.channels - c);
}

void max_pool_forward(const MaxPoolForward& op) {
  const PoolShape& s = op.shape;
  const Index height = s.out_height();
  const Index width = s.out_width();
  const Index image = s.height * s.width * s.channels;
  parallel_ranges(s.images * height, s.images * image / 2, [&](Index begin, Index end) HWY_ATTR {
    for (Index row = begin; row < end; ++row) {
      const float* x = op.x + row / height * image;
      const Index top = row % height * s.stride - s.padding;
      for (Index column = 0; column < width; ++column) {
        for (Index c = 0; c < s.channels; c += lanes) {
          pool_window(op, x, top, column * s.stride - s.padding, c,
                      (row * width + column) * s.channels);
        }
      }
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

}  // namespace

void provide_pool(Backend& backend) {
  backend.provide<MaxPoolForward>(max_pool_forward);
  backend.provide<MaxPoolBackward>(max_pool_backward);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
