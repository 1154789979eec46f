// Direct convolution, for any shape. A tile of pixels by filters is summed in registers, straight
// from the image, and leaves them only after its bias, ReLU and pooling.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_direct.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int max_vectors = 3;

constexpr int tile_pixels(int vectors, int per_output) {
  return tile_rows(vectors) / per_output * per_output;
}

struct Plan {
  const ForwardPass& pass;
  const Frame& frame;
  const float* x;
  const Index* origins;  // Of y's pixels.
  const Index* taps;
};

// Computes y's pixels from `begin` to `end` for Vectors of filters from `filter` on, whose weights
// are in `panel` as [taps, Vectors * lanes].
template <int Vectors, bool Pooled>
HWY_NOINLINE void convolve(const Plan& plan, const float* panel, Index filter, Index begin,
                           Index end) {
  constexpr int per_output = Pooled ? 4 : 1;
  constexpr int pixels = tile_pixels(Vectors, per_output);
  const ForwardPass pass = plan.pass;
  const Index filters = pass.shape.filters;
  const bool with_relu = pass.shape.epilogue == Epilogue::relu;
  const Index right = pass.shape.stride * plan.frame.pixel;
  const Index down = pass.shape.stride * plan.frame.row;
  const Index taps = pass.shape.taps();

  for (Index first = begin; first < end; first += pixels / per_output) {
    const float* origin[pixels];
    Vector sums[pixels][Vectors];
    FEDENGINE_UNROLL for (int i = 0; i < pixels; ++i) {
      // A short last tile repeats its last pixel.
      origin[i] = plan.x + plan.origins[std::min(first + i / per_output, end - 1)];
      if constexpr (Pooled) origin[i] += i % 2 * right + i / 2 % 2 * down;
      FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] =
          load(pass.bias + filter + j * lanes);
    }

    add_products(sums, origin, plan.taps, taps, panel);

    FEDENGINE_UNROLL for (int i = 0; i < pixels; i += per_output) {
      const Index at = std::min(first + i / per_output, end - 1) * filters + filter;
      FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
        // Whole vectors store faster, so they may spill into pixels that are yet to be written.
        const Index room = filter == 0 ? end * filters - at : filters - filter;
        const Index count = j + 1 < Vectors ? lanes : room - j * lanes;
        if constexpr (Pooled) {
          store_pooled({sums[i][j], sums[i + 1][j], sums[i + 2][j], sums[i + 3][j]}, pass,
                       at + j * lanes, count);
        } else {
          store(with_relu ? relu(sums[i][j]) : sums[i][j], pass.y + at + j * lanes, count);
        }
      }
    }
  }
}

}  // namespace

void forward_direct(const ForwardPass& pass) {
  const ConvShape& s = pass.shape;
  const Frame frame(s);
  const Index outputs = s.batch * s.y_height() * s.y_width();
  const Scratch<> room(frame.room());
  const Scratch<Index> origins(outputs);
  const Scratch<Index> taps(s.taps());
  frame.list_origins(s.y_height(), s.y_width(), s.stride * (s.pooled() ? 2 : 1), origins.data());
  frame.list_taps(taps.data());
  const Plan plan{pass, frame, frame.enter(pass.x, room.data()), origins.data(), taps.data()};

  const Scratch<> panel(s.taps() * max_vectors * lanes);
  for (Index filter = 0, vectors = 0; filter < s.filters; filter += vectors * lanes) {
    vectors = next_piece(ceil_div(s.filters - filter, lanes), max_vectors);
    transpose(pass.weight + filter * s.taps(), s.taps(),
              std::min(vectors * lanes, s.filters - filter), s.taps(), panel.data(),
              vectors * lanes, vectors * lanes);
    constexpr Index unit = 24;
    const Index work = outputs * (s.pooled() ? 4 : 1) * s.taps() * vectors;
    parallel_ranges(ceil_div(outputs, unit), work, [&](Index begin, Index end) {
      with_constant<max_vectors>(vectors, [&](auto width) {
        const auto kernel = s.pooled() ? convolve<width(), true> : convolve<width(), false>;
        kernel(plan, panel.data(), filter, begin * unit, std::min(outputs, end * unit));
      });
    });
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
