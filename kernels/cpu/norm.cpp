// Each pass works on tiles of a set's lines. Sums within a tile are in float32, and tiles are added
// in order in double precision, so neither the threads nor a large batch change a result's error.

#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/norm.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index tile_lines = 64;

// Its elements of x run from `begin`: real ones up to `padding`, and then padding up to `end`.
struct Tile {
  Index set, lines, begin, padding, end;
};

class Tiles {
 public:
  explicit Tiles(const NormShape& shape)
      : shape_(shape), per_set_(ceil_div(shape.lines(), tile_lines)) {}

  Index count() const { return shape_.sets() * per_set_; }

  Tile operator[](Index number) const {
    const Index set = number / per_set_;
    const Index first = number % per_set_ * tile_lines;
    const Index all = std::min(tile_lines, shape_.lines() - first);
    const Index lines = std::clamp<Index>(shape_.valid_lines(set) - first, 0, all);
    const Index begin = (set * shape_.lines() + first) * shape_.channels;
    return {set, lines, begin, begin + lines * shape_.channels, begin + all * shape_.channels};
  }

  // Calls body(tile's number, tile).
  template <class Body>
  void for_each(const Body& body) const {
    const Index work = shape_.sets() * shape_.lines() * std::max(shape_.channels, lanes) / 2;
    parallel_ranges(count(), work, [&](Index begin, Index end) HWY_ATTR {
      for (Index number = begin; number < end; ++number) body(number, (*this)[number]);
    });
  }

  // Calls body(set, group).
  template <class Body>
  void for_each_group(const Body& body) const {
    const Index work = 4 * count() * shape_.channels;
    parallel_ranges(shape_.sets() * shape_.groups, work, [&](Index begin, Index end) HWY_ATTR {
      for (Index at = begin; at < end; ++at) body(at / shape_.groups, at % shape_.groups);
    });
  }

  // The sum of term(tile's number, its real lines, channel) over a set's group.
  template <class Term>
  double add_up(Index set, Index group, const Term& term) const {
    const Index channels = shape_.group_width();
    double sum = 0;
    Index number = set * per_set_;
    for (Index left = shape_.valid_lines(set); left > 0; left -= tile_lines, ++number) {
      const auto lines = static_cast<double>(std::min(left, tile_lines));
      for (Index c = group * channels; c < (group + 1) * channels; ++c) {
        sum += term(number, lines, c);
      }
    }
    return sum;
  }

 private:
  NormShape shape_;
  Index per_set_;
};

// A row for each tile, with a float for each channel, in whole vectors.
class TileSums {
 public:
  TileSums(const Tiles& tiles, Index channels)
      : width_(round_up(channels, lanes)), sums_(tiles.count() * width_) {}

  float* operator[](Index number) const { return &sums_[number * width_]; }
  float* cleared(Index number) const { return std::fill_n((*this)[number], width_, 0.0F) - width_; }

 private:
  Index width_;
  Scratch<float> sums_;
};

// A set's row of a [sets, groups] array, with each group's value repeated for its channels.
class ByChannel {
 public:
  ByChannel(const NormShape& s, const float* values, Index set)
      : values_(round_up(s.channels, lanes)) {
    const Index width = s.group_width();
    const float* row = values + set * s.groups;
    store(zero(), &values_[round_up(s.channels, lanes) - lanes]);
    if (width == 1) {
      std::copy_n(row, s.channels, values_.data());
      return;
    }
    for (Index group = 0; group < s.groups; ++group) {
      std::fill_n(&values_[group * width], width, row[group]);
    }
  }

  HWY_INLINE Vector operator[](Index channel) const { return load(&values_[channel]); }

 private:
  Scratch<float> values_;
};

// Calls body(element, channel, channels left) for each vector of a tile's real lines.
template <class Body>
HWY_INLINE void for_each_vector(const Tile& tile, Index channels, const Body& body) {
  for (Index line = tile.begin; line < tile.padding; line += channels) {
    Index c = 0;
    for (; c + lanes <= channels; c += lanes) body(line + c, c, lanes);
    if (c < channels) body(line + c, c, channels - c);
  }
}

void clear_padding(const Tile& tile, float* array) {
  if (array != nullptr) std::fill(array + tile.padding, array + tile.end, 0.0F);
}

// Each channel's mean, and the sum of its squared distances from that. The mean is measured from
// the first line, so that a constant channel's is exact.
void measure_tile(const float* x, Index channels, Tile tile, float* means, float* squares) {
  if (tile.lines == 0) return;
  const float* origin = x + tile.begin;
  for_each_vector(tile, channels, [=](Index at, Index c, Index left) HWY_ATTR {
    store(hn::Add(load(means + c), hn::Sub(load(x + at, left), load(origin + c, left))), means + c);
  });
  const Vector share = splat(1 / static_cast<float>(tile.lines));
  for (Index c = 0; c < channels; c += lanes) {
    store(hn::MulAdd(load(means + c), share, load(origin + c, channels - c)), means + c);
  }
  for_each_vector(tile, channels, [=](Index at, Index c, Index left) HWY_ATTR {
    const Vector distance = hn::Sub(load(x + at, left), load(means + c));
    store(hn::MulAdd(distance, distance, load(squares + c)), squares + c);
  });
}

void measure(const NormForward& op, const Tiles& tiles) {
  const NormShape& s = op.shape;
  const TileSums means(tiles, s.channels);
  const TileSums spreads(tiles, s.channels);
  tiles.for_each([&](Index number, const Tile& tile) HWY_ATTR {
    measure_tile(op.x, s.channels, tile, means.cleared(number), spreads.cleared(number));
  });
  tiles.for_each_group([&](Index set, Index group) HWY_ATTR {
    const auto count = static_cast<double>(s.valid_lines(set) * s.group_width());
    const double sum = tiles.add_up(
        set, group, [&](Index number, double lines, Index c) { return lines * means[number][c]; });
    const double mean = sum / std::max(count, 1.0);
    const double squares = tiles.add_up(set, group, [&](Index number, double lines, Index c) {
      const double distance = means[number][c] - mean;
      return spreads[number][c] + lines * distance * distance;
    });
    op.set_measured(set, group, static_cast<float>(count), static_cast<float>(mean),
                    static_cast<float>(squares));
  });
}

// The arguments are copies, here and below, so that the compiler knows that no store changes them.
void normalise_tile(NormForward op, Tile tile) {
  const NormShape& s = op.shape;
  const ByChannel mean(s, op.mean, tile.set);
  const ByChannel inverse(s, op.inverse_deviation, tile.set);
  const float* weight = op.weight.of(tile.set / s.sets_per_client());
  const float* bias = op.bias.of(tile.set / s.sets_per_client());
  for_each_vector(tile, s.channels, [&](Index at, Index c, Index left) HWY_ATTR {
    const Vector z = hn::Mul(hn::Sub(load(op.x + at, left), mean[c]), inverse[c]);
    Vector y = hn::MulAdd(z, load(weight + c, left), load(bias + c, left));
    if (op.residual != nullptr) y = hn::Add(y, load(op.residual + at, left));
    store(s.relu ? relu(y) : y, op.y + at, left);
  });
  clear_padding(tile, op.y);
}

void norm_forward(const NormForward& op) {
  const Tiles tiles(op.shape);
  if (op.shape.kind == NormKind::running) {
    tiles.for_each_group([&](Index set, Index group) { op.set_running(set, group); });
  } else {
    measure(op, tiles);
  }
  tiles.for_each([&](Index, const Tile& tile) HWY_ATTR { normalise_tile(op, tile); });
}

HWY_INLINE Vector passed_gradient(const NormBackward& op, Index at, Index left) {
  const Vector dy = load(op.dy + at, left);
  return op.shape.relu ? hn::IfThenZeroElse(hn::Le(load(op.y + at, left), zero()), dy) : dy;
}

// Each channel's sums of g and of g z.
void sum_tile(NormBackward op, Tile tile, float* of_g, float* of_gz) {
  const NormShape& s = op.shape;
  const ByChannel mean(s, op.mean, tile.set);
  const ByChannel inverse(s, op.inverse_deviation, tile.set);
  for_each_vector(tile, s.channels, [&](Index at, Index c, Index left) HWY_ATTR {
    const Vector g = passed_gradient(op, at, left);
    const Vector z = hn::Mul(hn::Sub(load(op.x + at, left), mean[c]), inverse[c]);
    store(hn::Add(g, load(of_g + c)), of_g + c);
    store(hn::MulAdd(g, z, load(of_gz + c)), of_gz + c);
    if (op.d_residual != nullptr) store(g, op.d_residual + at, left);
  });
  clear_padding(tile, op.d_residual);
}

// `levels` and `slopes` [sets, groups] are E[weight g] and E[weight g z].
void input_gradient_of_tile(NormBackward op, Tile tile, const float* levels, const float* slopes) {
  const NormShape& s = op.shape;
  const ByChannel mean(s, op.mean, tile.set);
  const ByChannel inverse(s, op.inverse_deviation, tile.set);
  const ByChannel level(s, levels, tile.set);
  const ByChannel slope(s, slopes, tile.set);
  const float* weight = op.weight.of(tile.set / s.sets_per_client());
  for_each_vector(tile, s.channels, [&](Index at, Index c, Index left) HWY_ATTR {
    Vector dz = hn::Mul(passed_gradient(op, at, left), load(weight + c, left));
    if (s.kind != NormKind::running) {
      const Vector z = hn::Mul(hn::Sub(load(op.x + at, left), mean[c]), inverse[c]);
      dz = hn::Sub(dz, hn::MulAdd(z, slope[c], level[c]));
    }
    store(hn::Mul(dz, inverse[c]), op.dx + at, left);
  });
  clear_padding(tile, op.dx);
}

void input_gradient(const NormBackward& op, const Tiles& tiles, const TileSums& of_g,
                    const TileSums& of_gz) {
  const NormShape& s = op.shape;
  const Scratch<float> levels(s.sets() * s.groups);
  const Scratch<float> slopes(s.sets() * s.groups);
  tiles.for_each_group([&](Index set, Index group) HWY_ATTR {
    const float* weight = op.weight.of(set / s.sets_per_client());
    const auto count =
        static_cast<double>(std::max<Index>(s.valid_lines(set), 1) * s.group_width());
    const auto expected = [&](const TileSums& sums) {
      const double sum = tiles.add_up(
          set, group, [&](Index number, double, Index c) { return weight[c] * sums[number][c]; });
      return static_cast<float>(sum / count);
    };
    levels[set * s.groups + group] = expected(of_g);
    slopes[set * s.groups + group] = expected(of_gz);
  });
  tiles.for_each([&](Index, const Tile& tile)
                     HWY_ATTR { input_gradient_of_tile(op, tile, levels.data(), slopes.data()); });
}

void parameter_gradient(const NormShape& s, const Tiles& tiles, const TileSums& sums,
                        const GradientTarget& target) {
  if (target.data == nullptr) return;
  const Index per_client = tiles.count() / s.clients;
  const Scratch<double> totals(s.channels);
  for (Index client = 0; client < s.clients; ++client) {
    std::fill_n(totals.data(), s.channels, 0.0);
    for (Index number = client * per_client; number < (client + 1) * per_client; ++number) {
      for (Index c = 0; c < s.channels; ++c) totals[c] += sums[number][c];
    }
    for (Index c = 0; c < s.channels; ++c) target.put(client, c, static_cast<float>(totals[c]));
  }
}

void norm_backward(const NormBackward& op) {
  const Tiles tiles(op.shape);
  const TileSums of_g(tiles, op.shape.channels);
  const TileSums of_gz(tiles, op.shape.channels);
  tiles.for_each([&](Index number, const Tile& tile)
                     HWY_ATTR { sum_tile(op, tile, of_g.cleared(number), of_gz.cleared(number)); });
  if (op.dx != nullptr) input_gradient(op, tiles, of_g, of_gz);
  parameter_gradient(op.shape, tiles, of_g, op.d_bias);
  parameter_gradient(op.shape, tiles, of_gz, op.d_weight);
}

}  // namespace

void provide_norm(Backend& backend) {
  backend.provide<NormForward>(norm_forward);
  backend.provide<NormBackward>(norm_backward);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
