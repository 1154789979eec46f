// The backward pass behind ReLU and max pooling, where at most one output in four has a gradient.
// It lists those winners for each filter and visits only them. A winner with gradient g does
//
//     d_weight[filter] += g * x[patch]        dx[patch] += g * weight[filter]
//
// with a stretch of the filter and of its gradient held in registers.

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu/targets.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/conv_winners.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/conv-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr int max_vectors = max_sums / 2;

struct Winner {
  std::int32_t offset;  // Of its patch in the image.
  float gradient;
};

// Everything has whole vectors of channels.
struct Plan {
  const BackwardPass& pass;
  const Frame& frame;
  const float* x;
  const float* weight;
  float* dx;
  float* d_weight;
  Index filter_size;
};

// One image's winners for a range of filters.
class Lists {
 public:
  Lists(const Plan& plan, Index first_filter, Index filters)
      : plan_(plan),
        first_filter_(first_filter),
        filters_(filters),
        room_(plan.pass.shape.y_height() * plan.pass.shape.y_width() + 1),
        winners_(filters * room_),
        ends_(filters) {}

  void find(Index image) const {
    const ConvShape& s = plan_.pass.shape;
    const Index height = s.y_height();
    const Index width = s.y_width();
    const auto right = static_cast<std::int32_t>(s.stride * plan_.frame.pixel);
    const auto down = static_cast<std::int32_t>(s.stride * plan_.frame.row);
    const std::int32_t within[no_winner + 1] = {0, right, down, down + right, 0};
    for (Index f = 0; f < filters_; ++f) {
      const Index at = image * height * width * s.filters + first_filter_ + f;
      Winner* next = &winners_[f * room_];
      // Down the columns, so that one winner's update of dx seldom has to wait for the last one's.
      for (std::int32_t x = 0; x < width; ++x) {
        for (std::int32_t y = 0; y < height; ++y) {
          const Index window = at + (y * width + x) * s.filters;
          const std::uint8_t winner = plan_.pass.winners[window];
          *next = {2 * (y * down + x * right) + within[winner], plan_.pass.g[window]};
          next += winner != no_winner ? 1 : 0;
        }
      }
      ends_[f] = next;
    }
  }

  // Works through Vectors of each filter, from `in_filter` on, against a patch from `in_image` on.
  template <int Vectors, bool Input, bool Weight>
  HWY_NOINLINE void visit(Index in_image, Index in_filter) const {
    const float* x = plan_.x + (Weight ? in_image : 0);
    float* dx = plan_.dx + (Input ? in_image : 0);
    for (Index f = 0; f < filters_; ++f) {
      const Winner* winner = &winners_[f * room_];
      const Winner* const end = ends_[f];
      if (winner == end) continue;
      const Index at = (first_filter_ + f) * plan_.filter_size + in_filter;
      Vector weights[Vectors];
      Vector sums[Vectors];
      FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
        weights[j] = Input ? load(plan_.weight + at + j * lanes) : zero();
        sums[j] = Weight ? load(plan_.d_weight + at + j * lanes) : zero();
      }
      for (; winner != end; ++winner) {
        const Vector g = splat(winner->gradient);
        const Index patch = winner->offset;
        FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j) {
          const Index i = patch + j * lanes;
          if constexpr (Weight) sums[j] = hn::MulAdd(g, load(x + i), sums[j]);
          if constexpr (Input) store(hn::MulAdd(g, weights[j], load(dx + i)), dx + i);
        }
      }
      if constexpr (Weight) {
        FEDENGINE_UNROLL for (int j = 0; j < Vectors; ++j)
            store(sums[j], plan_.d_weight + at + j * lanes);
      }
    }
  }

 private:
  const Plan& plan_;
  Index first_filter_, filters_, room_;
  Scratch<Winner> winners_;
  Scratch<const Winner*> ends_;
};

template <bool Input, bool Weight>
void visit_images(const Plan& plan, Index begin, Index end, Index first_filter, Index filters) {
  const Frame& frame = plan.frame;
  const Index run = frame.shape.kernel_width * frame.pixel;
  const Lists lists(plan, first_filter, filters);
  if (Weight)
    std::fill_n(plan.d_weight + first_filter * plan.filter_size, filters * plan.filter_size, 0.0F);
  for (Index image = begin; image < end; ++image) {
    lists.find(image);
    if (Input) std::fill_n(plan.dx + image * frame.image, frame.image, 0.0F);
    for (Index y = 0; y < frame.shape.kernel_height; ++y) {
      for (Index at = 0, vectors = 0; at < run; at += vectors * lanes) {
        vectors = next_piece((run - at) / lanes, max_vectors);
        with_constant<max_vectors>(vectors, [&](auto width) {
          lists.visit<width(), Input, Weight>(image * frame.image + y * frame.row + at,
                                              y * run + at);
        });
      }
    }
    if (Input) frame.leave(plan.dx, plan.pass.dx, image);
  }
}

}  // namespace

void backward_winners(const BackwardPass& pass) {
  const ConvShape& s = pass.shape;
  const bool input = pass.dx != nullptr;
  const bool weight = pass.d_weight.data != nullptr;
  const Frame frame(s, round_up(s.channels, lanes));
  const Index pixels = s.filters * s.kernel_height * s.kernel_width;  // In all the filters.
  const bool ragged = frame.pixel != s.channels;

  const Scratch<> x_room(weight ? frame.room() : 0);
  const Scratch<> dx_room(input ? frame.room() : 0);
  const Scratch<> weight_room(input && ragged ? pixels * frame.pixel : 0);
  const Scratch<> d_weight(weight ? pixels * frame.pixel : 0);
  for (Index p = 0; input && ragged && p < pixels; ++p) {
    copy(pass.weight + p * s.channels, &weight_room[p * frame.pixel], s.channels, frame.pixel);
  }
  const Plan plan{pass,
                  frame,
                  weight ? frame.enter(pass.x, x_room.data()) : nullptr,
                  ragged ? weight_room.data() : pass.weight,
                  frame.is_plain() ? pass.dx : dx_room.data(),
                  d_weight.data(),
                  pixels / s.filters * frame.pixel};

  // One thread does both at once. Several take dx by image and d_weight by filter, which adds the
  // same terms in the same order.
  const Index work = s.batch * s.y_height() * s.y_width() * pixels * frame.pixel / lanes;
  if (input && weight && !worth_splitting(work)) {
    visit_images<true, true>(plan, 0, s.batch, 0, s.filters);
  } else {
    parallel_ranges(input ? s.batch : 0, work, [&](Index begin, Index end) {
      visit_images<true, false>(plan, begin, end, 0, s.filters);
    });
    parallel_ranges(weight ? s.filters : 0, work, [&](Index begin, Index end) {
      if (begin < end) visit_images<false, true>(plan, 0, s.batch, begin, end - begin);
    });
  }

  if (weight && !ragged) put(d_weight.data(), pixels * s.channels, pass.d_weight, pass.client, 0);
  for (Index p = 0; weight && ragged && p < pixels; ++p) {
    put(&d_weight[p * frame.pixel], s.channels, pass.d_weight, pass.client, p * s.channels);
  }
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
