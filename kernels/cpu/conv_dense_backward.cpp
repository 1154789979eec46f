// The backward pass of a convolution without pooling, as matrix products with the patches
// [pixels, taps] that the filters saw. They are read straight from the image, and their gradients
// exist only a cacheful at a time.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_dense_backward.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index chunk_pixels = 120;
constexpr Index chunk_taps = 320;

// Calls visit(offset from the patch's origin, offset from `begin`, length) for each unbroken run of
// the taps from `begin` to `end`.
template <class Visit>
HWY_INLINE void for_each_run(const Frame& frame, Index begin, Index end, const Visit& visit) {
  const Index run = frame.shape.kernel_width * frame.pixel;
  for (Index y = begin / run; y * run < end; ++y) {
    const Index first = std::max(begin, y * run);
    visit(y * frame.row + first - y * run, first - begin, std::min(end, (y + 1) * run) - first);
  }
}

// Neighbouring patches overlap, and a load that straddles a pending store waits for it to finish.
// So the pixels are taken several apart. Short of `end`, adding zeros beats storing part of a
// vector.
void add_runs(const float* runs, Index row, Index pixels, Index length, const Index* origins,
              float* dx, const float* end) {
  constexpr Index apart = 7;
  for (Index phase = 0; phase < apart; ++phase) {
    for (Index p = phase; p < pixels; p += apart) {
      float* to = dx + origins[p];
      for (Index i = 0; i < length; i += lanes) {
        const Index room = end - (to + i);
        store(hn::Add(load(to + i, room), load(runs + p * row + i, length - i)), to + i, room);
      }
    }
  }
}

// d_patches = g weight, each added back to where it was cut from.
void input_gradient(const BackwardPass& pass, const Frame& frame, const Index* origins) {
  const ConvShape& s = pass.shape;
  const Index per_image = s.y_height() * s.y_width();
  const Scratch<> room(frame.room());
  float* dx = frame.is_plain() ? pass.dx : room.data();
  // Small images go in fixed groups, so that the products have enough rows.
  const Index group = std::max<Index>(1, chunk_pixels / per_image);
  const Index work = s.batch * per_image * s.filters * ceil_div(s.taps(), lanes);

  parallel_ranges(ceil_div(s.batch, group), work, [&](Index begin, Index end) HWY_ATTR {
    const Scratch<> patches(chunk_pixels * chunk_taps);
    for (Index image = begin * group; image < end * group; image += group) {
      const Index last_image = std::min(s.batch, image + group);
      std::fill(dx + image * frame.image, dx + last_image * frame.image, 0.0F);
      for (Index first = image * per_image, pixels = 0; first < last_image * per_image;
           first += pixels) {
        pixels = next_piece(last_image * per_image - first, chunk_pixels);
        for (Index tap = 0; tap < s.taps(); tap += chunk_taps) {
          const Index taps = std::min(chunk_taps, s.taps() - tap);
          const Index row = round_up(taps, lanes);
          multiply({pixels, taps, s.filters, pass.g + first * s.filters, s.filters, 1,
                    pass.weight + tap, s.taps(), patches.data(), row});
          for_each_run(frame, tap, tap + taps, [&](Index offset, Index at, Index length) {
            add_runs(&patches[at], row, pixels, length, origins + first, dx + offset,
                     dx + last_image * frame.image);
          });
        }
      }
      for (Index n = image; n < last_image; ++n) frame.leave(dx, pass.dx, n);
    }
  });
}

constexpr int max_vectors = 3;

// Adds patches^T g to totals [count, row], for g [pixels, Vectors * lanes].
template <int Vectors>
HWY_NOINLINE void add_patches(const float* x, const Index* taps, Index count, const Index* origins,
                              Index pixels, const float* g, float* totals, Index row) {
  constexpr int rows = tile_rows(Vectors);
  for (Index first = 0; first < count; first += rows) {
    const float* origin[rows];
    Vector sums[rows][Vectors];
    FEDENGINE_UNROLL for (int i = 0; i < rows; ++i) {
      origin[i] = x + taps[std::min(first + i, count - 1)];
      FEDENGINE_UNROLL for (Vector& sum : sums[i]) sum = zero();
    }
    add_products(sums, origin, origins, pixels, g);
    FEDENGINE_UNROLL for (int i = 0; i < rows; ++i) {
      FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
        float* to = totals + (first + i) * row + j * lanes;
        if (first + i < count) store(hn::Add(load(to), sums[i][j]), to);
      }
    }
  }
}

// totals [count, filters in whole vectors] for some taps, over the pixels from `begin` to `end`.
void sum_patches(const BackwardPass& pass, const float* x, const Index* taps, Index count,
                 const Index* origins, Index begin, Index end, float* totals) {
  const Index filters = pass.shape.filters;
  const Index row = round_up(filters, lanes);
  std::fill_n(totals, count * row, 0.0F);
  alignas(64) float g[chunk_pixels * max_vectors * lanes];
  for (Index first = begin, pixels = 0; first < end; first += pixels) {
    pixels = next_piece(end - first, chunk_pixels);
    for (Index filter = 0, width = 0; filter < row; filter += width) {
      width = next_piece((row - filter) / lanes, max_vectors) * lanes;
      for (Index j = 0; j < width; j += lanes) {
        const float* from = pass.g + first * filters + filter + j;
        for (Index p = 0; p < pixels; ++p)
          store(load(from + p * filters, filters - filter - j), g + p * width + j);
      }
      with_constant<max_vectors>(width / lanes, [&](auto vectors) HWY_ATTR {
        add_patches<vectors()>(x, taps, count, origins + first, pixels, g, totals + filter, row);
      });
    }
  }
}

void weight_gradient(const BackwardPass& pass, const Frame& frame, const Index* origins) {
  const ConvShape& s = pass.shape;
  const Scratch<> room(frame.room());
  const Scratch<Index> taps(s.taps());
  const float* x = frame.enter(pass.x, room.data());
  frame.list_taps(taps.data());

  // Threads share out blocks of taps. If those are few, fixed groups of pixels have their own
  // totals.
  constexpr Index block = 192;
  const Index blocks = ceil_div(s.taps(), block);
  const Index pixels = s.batch * s.y_height() * s.y_width();
  Index groups = 1;
  while (groups * blocks < 16 && groups * 4 * chunk_pixels <= pixels) groups *= 2;
  const Index row = round_up(s.filters, lanes);
  const Index size = s.taps() * row;
  const Scratch<> totals(groups * size);
  parallel_ranges(groups * blocks, pixels * size / lanes, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      const Index group = tile / blocks;
      const Index tap = tile % blocks * block;
      sum_patches(pass, x, &taps[tap], std::min(block, s.taps() - tap), origins,
                  group * pixels / groups, (group + 1) * pixels / groups,
                  &totals[group * size + tap * row]);
    }
  });
  put_by_filter(totals.data(), groups, size, pass);
}

}  // namespace

void backward_dense(const BackwardPass& pass) {
  const ConvShape& s = pass.shape;
  const Frame frame(s);
  const Scratch<Index> origins(s.batch * s.y_height() * s.y_width());
  frame.list_origins(s.y_height(), s.y_width(), s.stride, origins.data());
  if (pass.dx != nullptr) input_gradient(pass, frame, origins.data());
  if (pass.d_weight.data != nullptr) weight_gradient(pass, frame, origins.data());
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
