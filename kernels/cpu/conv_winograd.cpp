// Winograd convolution (Lavin and Gray, 2016) for 3x3 and 5x5 filters. A 4x4 tile of outputs takes
// 36 products a channel in place of 144, or 64 in place of 400:
//
//     V = B x B^T    U = G w G^T    M = sum over channels of V * U    tile = A^T M A
//
// The sum is one matrix product for each point of the transformed tile. The backward pass is the
// gradient of those same steps.
//
// With many tiles, all of U is made first, and the tiles go past it in chunks. With few, U is by
// far the largest of these, so it is made a block at a time and used up while it is in the cache.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_winograd.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>
#include <fedengine/kernels/cpu/sweep-inl.hpp>
#include <fedengine/kernels/cpu/winograd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index side = 4;
// How much is transformed at a time, so that it stays in the second-level cache.
constexpr Index forward_tiles = 20;
constexpr Index forward_filters = 32;
constexpr Index backward_tiles = 48;
constexpr Index block_filters = std::max(2 * lanes, line_floats);
constexpr Index block_depth = 128;
constexpr Index block_channels = 64;
// Blocks need every tile's transform at once.
constexpr Index most_block_tiles = 128;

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
    const bool few = tiles_.count <= std::min(s_.filters, most_block_tiles);
    few ? forward_by_blocks(pass) : forward_by_chunks(pass);
  }
  void backward(const BackwardPass& pass) const {
    const bool few = s_.channels >= block_channels &&
                     tiles_.count <= std::min(s_.channels / 2, most_block_tiles);
    few ? backward_by_blocks(pass) : backward_by_chunks(pass);
  }

 private:
  static constexpr int points = side + Kernel - 1;
  static constexpr Index area = Index{points} * points;
  static constexpr Index transform_work = 10 * area;
  static constexpr auto a = evaluation<points, side>(false);
  static constexpr auto g = evaluation<points, Kernel>(true);
  static constexpr auto b = interpolation<points>();
  using Matrices = Planes<points>;

  void forward_by_chunks(const ForwardPass& pass) const {
    const Matrices u(s_.channels, s_.filters);
    const Index vectors = filter_vectors();
    parallel_ranges(ceil_div(s_.filters, line_floats), vectors * s_.channels * transform_work,
                    [&](Index begin, Index end) {
                      for (Index f = begin * line_floats; f < end * line_floats; f += line_floats)
                        filters_in_lanes(pass.weight, f, 0, s_.channels, u, f);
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

  void forward_by_blocks(const ForwardPass& pass) const {
    const Index count = tiles_.count;
    const Scratch<> room(tiles_.frame.room());
    const float* x = tiles_.frame.enter(pass.x, room.data());
    const Matrices v(count, s_.channels);
    parallel_ranges(count, count * s_.channels / lanes * transform_work,
                    [&](Index begin, Index end) {
                      for (Index t = begin; t < end; ++t) transform_input(x, t, v, t);
                    });

    constexpr Index strip = block_filters;
    const Index depth = std::min(block_depth, s_.channels);
    parallel_ranges(ceil_div(s_.filters, strip), product_work(count), [&](Index begin, Index end) {
      const Matrices u(depth, strip);
      const Matrices m(count, strip);
      for (Index filter = begin * strip; filter < end * strip; filter += strip) {
        const Index filters = std::min(strip, filter_vectors() * lanes - filter);
        for (Index c = 0; c < s_.channels; c += depth) {
          const Index channels = std::min(depth, s_.channels - c);
          for (Index f = 0; f < filters; f += line_floats)
            filters_in_lanes(pass.weight, filter + f, c, channels, u, f);
          const float* next = pass.weight + filter * s_.taps() +
                              (c + depth < s_.channels ? c + depth : strip * s_.taps());
          for (Index p = 0; p < area; ++p) {
            prefetch_share(next, strip, depth, p);
            multiply({count, filters, channels, v.plane(p) + c, v.row, 1, u.plane(p), u.row,
                      m.plane(p), m.row, 1, c > 0});
          }
        }
        for (Index t = 0; t < count; ++t) finish_tile(m, t, pass, t, filter, filters);
      }
    });
  }

  void backward_by_blocks(const BackwardPass& pass) const {
    const Index count = tiles_.count;
    const Frame& frame = tiles_.frame;
    const Scratch<> x_room(pass.d_weight.data != nullptr ? frame.room() : 0);
    const Scratch<> dx_room(pass.dx != nullptr ? frame.room() : 0);
    const float* x = pass.d_weight.data != nullptr ? frame.enter(pass.x, x_room.data()) : nullptr;
    float* dx = frame.is_plain() || pass.dx == nullptr ? pass.dx : dx_room.data();
    const Matrices dm(count, s_.filters);
    parallel_ranges(count, count * filter_vectors() * transform_work, [&](Index begin, Index end) {
      for (Index t = begin; t < end; ++t) transform_gradient(pass, t, dm, t);
    });

    if (dx != nullptr) clear(dx, s_.batch * frame.image);
    constexpr Index unit = block_channels / 2;
    parallel_ranges(ceil_div(s_.channels, unit), product_work(count), [&](Index begin, Index end) {
      const Index last = std::min(s_.channels, end * unit);
      for (Index c = begin * unit; c < last; c += block_channels)
        sweep_channels(pass, x, dm, dx, c, std::min(block_channels, last - c));
    });
    if (dx == nullptr) return;
    parallel_ranges(s_.batch, frame.room() / 2, [&](Index begin, Index end) {
      for (Index n = begin; n < end; ++n) frame.leave(dx, pass.dx, n);
    });
  }

  // Both gradients for `channels` from `first` on. x and dx are framed, and null if not needed.
  void sweep_channels(const BackwardPass& pass, const float* x, const Matrices& dm, float* dx,
                      Index first, Index channels) const {
    const GradientTarget& target = pass.d_weight;
    const Index count = tiles_.count;
    const Index width = sweep_width(x != nullptr && dx != nullptr);
    const Matrices v(ceil_div(channels, width) * count, width);
    const Matrices dv(ceil_div(channels, width) * count, width);
    const Matrices u(sweep_rows, channels);  // dU takes its place.
    const auto for_each_input = [&](const auto& visit) {
      for (Index t = 0; t < count; ++t) {
        const Index origin = tiles_.origin(t);
        for (Index c = 0; c < channels; c += lanes)
          visit(origin, first + c, c / width * count + t, c % width);
      }
    };
    if (x != nullptr) {
      for_each_input([&](Index origin, Index c, Index row, Index column) {
        transform<Apply<b>>(input_square(x + origin, c), v.square(row, column));
      });
    }
    if (dx != nullptr) std::fill(dv.plane(0), dv.plane(area), 0.0F);

    Index offsets[sweep_rows];
    for (Index i = 0; i < sweep_rows; ++i) offsets[i] = i * u.row;
    for (Index filter = 0; filter < s_.filters; filter += sweep_rows) {
      const Index filters = std::min<Index>(sweep_rows, s_.filters - filter);
      for (Index f = 0; dx != nullptr && f < filters; ++f) {
        for (Index c = 0; c < channels; c += lanes)
          transform<Apply<g>>(filter_square(pass.weight, filter + f, first + c), u.square(f, c));
      }
      for (Index p = 0; p < area; ++p) {
        prefetch_share(pass.weight + (filter + sweep_rows) * s_.taps() + first, sweep_rows,
                       channels, p);
        const Sweep sweep{.batch = count,
                          .columns = u.row,
                          .x = v.plane(p),
                          .dx = dx != nullptr ? dv.plane(p) : nullptr,
                          .weight = u.plane(p),
                          .target = x != nullptr ? u.plane(p) : nullptr,
                          .g_row = dm.row};
        sweep.run(filters, offsets, dm.plane(p) + filter);
      }
      for (Index f = 0; x != nullptr && f < filters; ++f) {
        for (Index c = 0; c < channels; c += lanes) {
          transform<ApplyTransposed<g>>(
              u.template square<const float>(f, c),
              filter_square(target.of(pass.client), filter + f, first + c),
              target.scale_of(pass.client), target.accumulate);
        }
      }
    }

    if (dx == nullptr) return;
    for_each_input([&](Index origin, Index c, Index row, Index column) {
      transform<ApplyTransposed<b>>(dv.template square<const float>(row, column),
                                    input_square(dx + origin, c), 1, true);
    });
  }

  // Prefetches one point's share of the weights of some filters and channels.
  void prefetch_share(const float* weight, Index filters, Index channels, Index point) const {
    for (Index row = point; row < filters * Kernel * Kernel; row += area) {
      for (Index c = 0; c < channels; c += line_floats) prefetch(weight + row * s_.channels + c);
    }
  }

  void backward_by_chunks(const BackwardPass& pass) const {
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

  // A line of filters by `channels` from `first` on, into U [channels, filters] from `column` on.
  void filters_in_lanes(const float* weight, Index filter, Index first, Index channels,
                        const Matrices& u, Index column) const {
    constexpr Index tap = (line_floats + 1) * line_floats;
    alignas(64) float turned[Kernel * Kernel * tap];
    const Index filters = std::min(line_floats, s_.filters - filter);
    weight += filter * s_.taps() + first;
    for (Index row = 0; row < channels; row += line_floats) {
      const Index rows = std::min(line_floats, channels - row);
      for (Index k = 0; k < Kernel * Kernel; ++k) {
        transpose(weight + k * s_.channels + row, s_.taps(), filters, rows, turned + k * tap,
                  line_floats, round_up(filters, lanes));
      }
      for (Index c = 0; c < rows; ++c) {
        for (Index f = 0; f < filters; f += lanes) {
          transform<Apply<g>>({turned + c * line_floats + f, Kernel * tap, tap},
                              u.square(row + c, column + f));
        }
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

bool suits_winograd(const ConvShape& s) {
  const Index kernel = s.kernel_width;
  if (s.stride != 1 || s.kernel_height != kernel || (kernel != 3 && kernel != 5)) return false;
  if (s.channels < 12 || s.filters < 16) return false;
  // At each point, transforming a weight costs about 8 products, and an input or an output about 6.
  const Index tiles = s.batch * count_tiles(s, s.y_height()) * count_tiles(s, s.y_width());
  const Index weights = s.channels * s.filters;
  const Index per_point = (tiles + 8) * weights + 6 * tiles * (s.channels + s.filters);
  return (side + kernel - 1) * (side + kernel - 1) * per_point < count_links(s) * weights;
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
