// Winograd convolution (Lavin and Gray, 2016) for 3x3 and 5x5 filters. A 4x4 tile of outputs takes
// 36 products a channel in place of 144, or 64 in place of 400:
//
//     V = B x B^T    U = G w G^T    M = sum over channels of V * U    tile = A^T M A
//
// The sum is one matrix product for each point of the transformed tile. The backward pass is the
// gradient of those same steps.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_winograd.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>
#include <fedengine/kernels/cpu/winograd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index side = 4;
// How much is transformed at a time, so that it stays in the second-level cache.
constexpr Index forward_tiles = 20;
constexpr Index forward_filters = 32;
constexpr Index backward_tiles = 48;

// The rows or columns of outputs that are used, in tiles.
Index count_tiles(const ConvShape& s, Index y_size) {
  return ceil_div(s.pooled() ? 2 * y_size : y_size, side);
}

// A matrix [rows, columns in whole vectors] for each point of a transformed tile.
template <int Points>
class Planes {
 public:
  Planes(Index rows, Index columns)
      : row(round_up(columns, lanes)),
        // A line more than they need, or the planes would compete for the same cache sets.
        plane_(rows * row + 16),
        data_(Points * Points * plane_) {}

  float* plane(Index point) const { return data_.data() + point * plane_; }
  template <class Float = float>
  Square<Float> square(Index at_row, Index column) const {
    return {data_.data() + at_row * row + column, Points * plane_, plane_};
  }

  const Index row;

 private:
  Index plane_;
  Scratch<> data_;
};

// Where a batch's tiles lie. Those at the edges may hang over into the frame's spare pixels.
struct Tiles {
  explicit Tiles(const ConvShape& s)
      : y_height(s.y_height()),
        y_width(s.y_width()),
        rows(count_tiles(s, y_height)),
        columns(count_tiles(s, y_width)),
        count(s.batch * rows * columns),
        frame(s,
              std::max({side * rows - s.out_height(), side * columns - s.out_width(), Index{0}})) {}

  Index origin(Index tile) const {
    return tile / (rows * columns) * frame.image +
           (tile / columns % rows * frame.row + tile % columns * frame.pixel) * side;
  }

  // The part of y that a tile computes: up to 4x4 pixels, or 2x2 if they are pooled.
  struct Outputs {
    Index first, down, filters;  // In floats.
    Index height, width;
  };
  Outputs outputs(Index tile) const {
    const Index filters = frame.shape.filters;
    const Index size = frame.shape.pooled() ? side / 2 : side;
    const Index top = tile / columns % rows * size;
    const Index left = tile % columns * size;
    return {((tile / (rows * columns) * y_height + top) * y_width + left) * filters,
            y_width * filters, filters, std::min(size, y_height - top),
            std::min(size, y_width - left)};
  }

  Index y_height, y_width, rows, columns, count;
  Frame frame;
};

template <int Kernel>
class Winograd {
 public:
  explicit Winograd(const ConvShape& shape) : s_(shape), tiles_(shape) {}

  void forward(const ForwardPass& pass) const {
    const Matrices u(s_.channels, s_.filters);
    const Index vectors = filter_vectors();
    parallel_ranges(vectors, vectors * s_.channels * transform_work, [&](Index begin, Index end) {
      for (Index j = begin; j < end; ++j) filters_in_lanes(pass.weight, j * lanes, u);
    });
    const Scratch<> room(tiles_.frame.room());
    const float* x = tiles_.frame.enter(pass.x, room.data());

    parallel_ranges(ceil_div(tiles_.count, 2), product_work(tiles_.count),
                    [&](Index begin, Index end) {
                      const Matrices v(forward_tiles, s_.channels);
                      const Matrices m(forward_tiles, forward_filters);
                      const Index last = std::min(tiles_.count, 2 * end);
                      for (Index first = 2 * begin, count = 0; first < last; first += count) {
                        count = next_piece(last - first, forward_tiles);
                        for (Index t = 0; t < count; ++t) transform_input(x, first + t, v, t);
                        for (Index filter = 0; filter < s_.filters; filter += forward_filters) {
                          const Index filters = std::min(forward_filters, vectors * lanes - filter);
                          for (Index p = 0; p < area; ++p) {
                            multiply({count, filters, s_.channels, v.plane(p), v.row, 1,
                                      u.plane(p) + filter, u.row, m.plane(p), m.row});
                          }
                          for (Index t = 0; t < count; ++t)
                            finish_tile(m, t, pass, first + t, filter, filters);
                        }
                      }
                    });
  }

  void backward(const BackwardPass& pass) const {
    const bool to_input = pass.dx != nullptr;
    const bool to_weight = pass.d_weight.data != nullptr;
    const Frame& frame = tiles_.frame;
    const Index chunk = std::min(tiles_.count, backward_tiles);
    const Scratch<> x_room(to_weight ? frame.room() : 0);
    const Scratch<> dx_room(to_input ? frame.room() : 0);
    const float* x = to_weight ? frame.enter(pass.x, x_room.data()) : nullptr;
    float* dx = frame.is_plain() ? pass.dx : dx_room.data();

    // To stay in the cache, dV takes V's place, and dU takes U's if there is only one chunk.
    const Matrices u(s_.filters, s_.channels);
    const Matrices dm(chunk, s_.filters);
    const Matrices v(chunk, s_.channels);
    const bool keeps_u = to_input && chunk < tiles_.count;
    const Matrices own_du(keeps_u ? s_.filters : 0, s_.channels);
    const Matrices& du = keeps_u ? own_du : u;
    if (to_input) {
      for_each_filter_vector([&](Index filter, Index c) {
        transform<Apply<g>>(filter_square(pass.weight, filter, c), u.square(filter, c));
      });
    }

    for (Index first = 0, count = 0; first < tiles_.count; first += count) {
      count = next_piece(tiles_.count - first, chunk);
      parallel_ranges(count, count * filter_vectors() * transform_work,
                      [&](Index begin, Index end) {
                        for (Index t = begin; t < end; ++t) {
                          transform_gradient(pass, first + t, dm, t);
                          if (to_weight) transform_input(x, first + t, v, t);
                        }
                      });
      parallel_ranges(area, product_work(count), [&](Index begin, Index end) HWY_ATTR {
        const Index columns = round_up(s_.channels, lanes);
        const Scratch<> dv(count * columns);
        for (Index p = begin; p < end; ++p) {
          if (to_input)
            multiply({count, columns, s_.filters, dm.plane(p), dm.row, 1, u.plane(p), u.row,
                      dv.data(), columns});
          if (to_weight)
            multiply({s_.filters, columns, count, dm.plane(p), 1, dm.row, v.plane(p), v.row,
                      du.plane(p), du.row, 1, first > 0});
          if (to_input) copy(dv.data(), v.plane(p), count * columns);
        }
      });
      if (to_input) add_input_gradients(v, first, count, dx, pass.dx);
    }

    if (!to_weight) return;
    const GradientTarget& target = pass.d_weight;
    for_each_filter_vector([&](Index filter, Index c) {
      transform<ApplyTransposed<g>>(du.template square<const float>(filter, c),
                                    filter_square(target.of(pass.client), filter, c),
                                    target.scale_of(pass.client), target.accumulate);
    });
  }

 private:
  static constexpr int points = side + Kernel - 1;
  static constexpr Index area = Index{points} * points;
  static constexpr Index transform_work = 10 * area;
  static constexpr auto a = evaluation<points, side>(false);
  static constexpr auto g = evaluation<points, Kernel>(true);
  static constexpr auto b = interpolation<points>();
  using Matrices = Planes<points>;

  Index filter_vectors() const { return ceil_div(s_.filters, lanes); }
  Index product_work(Index tiles) const { return tiles * area * s_.channels * filter_vectors(); }

  template <class Float>
  Square<Float> filter_square(Float* weight, Index filter, Index c) const {
    return {weight + filter * s_.taps() + c, Kernel * s_.channels, s_.channels, s_.channels - c};
  }

  template <class Float>
  Square<Float> input_square(Float* origin, Index c) const {
    return {origin + c, tiles_.frame.row, s_.channels, s_.channels - c};
  }

  template <class Visit>
  void for_each_filter_vector(const Visit& visit) const {
    parallel_ranges(s_.filters, filter_vectors() * s_.channels * transform_work,
                    [&](Index begin, Index end) {
                      for (Index filter = begin; filter < end; ++filter) {
                        for (Index c = 0; c < s_.channels; c += lanes) visit(filter, c);
                      }
                    });
  }

  // One vector of filters into U [channels, filters].
  void filters_in_lanes(const float* weight, Index filter, const Matrices& u) const {
    constexpr Index tap = lanes * lanes + 16;
    alignas(64) float turned[Kernel * Kernel * tap];
    for (Index first = 0; first < s_.channels; first += lanes) {
      const Index channels = std::min(lanes, s_.channels - first);
      for (Index k = 0; k < Kernel * Kernel; ++k) {
        transpose(weight + filter * s_.taps() + k * s_.channels + first, s_.taps(),
                  std::min(lanes, s_.filters - filter), channels, turned + k * tap, lanes, lanes);
      }
      for (Index c = 0; c < channels; ++c) {
        transform<Apply<g>>({turned + c * lanes, Kernel * tap, tap}, u.square(first + c, filter));
      }
    }
  }

  void transform_input(const float* x, Index tile, const Matrices& v, Index row) const {
    const float* origin = x + tiles_.origin(tile);
    for (Index c = 0; c < s_.channels; c += lanes)
      transform<Apply<b>>(input_square(origin, c), v.square(row, c));
  }

  // From a row of M, which holds `count` filters from `first_filter` on, to y.
  void finish_tile(const Matrices& m, Index row, const ForwardPass pass, Index tile,
                   Index first_filter, Index count) const {
    const auto [first, down, filters, height, width] = tiles_.outputs(tile);
    const Epilogue epilogue = s_.epilogue;
    for (Index filter = first_filter; filter < first_filter + count; filter += lanes) {
      alignas(64) float out[side][side][lanes];
      transform<ApplyTransposed<a>>(m.template square<const float>(row, filter - first_filter),
                                    {&out[0][0][0], side * lanes, lanes});
      const Vector bias = load(pass.bias + filter);
      const auto value = [&](Index y, Index x) HWY_ATTR { return hn::Add(load(out[y][x]), bias); };
      for (Index y = 0; y < height; ++y) {
        for (Index x = 0; x < width; ++x) {
          const Index at = first + y * down + x * filters + filter;
          if (epilogue == Epilogue::relu_pool) {
            store_pooled({value(2 * y, 2 * x), value(2 * y, 2 * x + 1), value(2 * y + 1, 2 * x),
                          value(2 * y + 1, 2 * x + 1)},
                         pass, at, filters - filter);
          } else {
            store(epilogue == Epilogue::relu ? relu(value(y, x)) : value(y, x), pass.y + at,
                  filters - filter);
          }
        }
      }
    }
  }

  // From the gradient of y to a row of dM.
  void transform_gradient(const BackwardPass pass, Index tile, const Matrices& dm,
                          Index row) const {
    const auto [first, down, filters, height, width] = tiles_.outputs(tile);
    const bool pooled = s_.pooled();
    alignas(64) float in[side][side][lanes];
    FEDENGINE_UNROLL for (Index i = 0; i < side * side; ++i) store(zero(), in[i / side][i % side]);
    for (Index filter = 0; filter < filters; filter += lanes) {
      for (Index y = 0; y < height; ++y) {
        for (Index x = 0; x < width; ++x) {
          const Index at = first + y * down + x * filters + filter;
          const Vector gradient = load(pass.g + at, filters - filter);
          if (!pooled) {
            store(gradient, in[y][x]);
            continue;
          }
          const auto winners = load_winners(pass.winners + at, filters - filter);
          FEDENGINE_UNROLL for (int i = 0; i < 4; ++i) {
            store(if_winner(winners, i, gradient), in[2 * y + i / 2][2 * x + i % 2]);
          }
        }
      }
      transform<Apply<a>>({&in[0][0][0], side * lanes, lanes}, dm.square(row, filter));
    }
  }

  // Neighbouring tiles overlap, so threads share out whole images.
  void add_input_gradients(const Matrices& dv, Index first, Index count, float* framed,
                           float* dx) const {
    const Frame& frame = tiles_.frame;
    const Index per_image = tiles_.rows * tiles_.columns;
    const Index first_image = first / per_image;
    const Index work = count * ceil_div(s_.channels, lanes) * transform_work;
    parallel_ranges(
        ceil_div(first + count, per_image) - first_image, work, [&](Index begin, Index end) {
          const Index last = std::min(first + count, (first_image + end) * per_image);
          for (Index tile = std::max(first, (first_image + begin) * per_image); tile < last;
               ++tile) {
            float* origin = framed + tiles_.origin(tile);
            if (tile % per_image == 0) std::fill_n(origin, frame.image, 0.0F);
            for (Index c = 0; c < s_.channels; c += lanes) {
              transform<ApplyTransposed<b>>(dv.template square<const float>(tile - first, c),
                                            input_square(origin, c), 1, true);
            }
            if ((tile + 1) % per_image == 0) frame.leave(framed, dx, tile / per_image);
          }
        });
  }

  const ConvShape& s_;
  Tiles tiles_;
};

}  // namespace

// The transforms only pay when there are enough channels, filters and full tiles to share them.
bool suits_winograd(const ConvShape& s) {
  return s.stride == 1 && s.kernel_height == s.kernel_width &&
         (s.kernel_width == 3 || s.kernel_width == 5) && s.channels >= 12 && s.filters >= 16 &&
         std::min(s.out_height(), s.out_width()) >= 3 &&
         s.batch * s.out_height() * s.out_width() >= 128;
}

void forward_winograd(const ForwardPass& pass) {
  if (pass.shape.kernel_width == 3) return Winograd<3>(pass.shape).forward(pass);
  Winograd<5>(pass.shape).forward(pass);
}

void backward_winograd(const BackwardPass& pass) {
  if (pass.shape.kernel_width == 3) return Winograd<3>(pass.shape).backward(pass);
  Winograd<5>(pass.shape).backward(pass);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
