#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <fedengine/kernels/pool.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

using kernels::AveragePoolBackward;
using kernels::AveragePoolForward;
using kernels::MaxPoolBackward;
using kernels::MaxPoolForward;
using kernels::PoolShape;

Index x_size(const PoolShape& s) { return s.images * s.height * s.width * s.channels; }
Index y_size(const PoolShape& s) { return s.images * s.out_height() * s.out_width() * s.channels; }

// The element of x at `pixel` of the image and channel that element `at` of y belongs to.
Index source_of(const PoolShape& s, Index at, Index pixel) {
  const Index image = at / (y_size(s) / s.images);
  return (image * s.height * s.width + pixel) * s.channels + at % s.channels;
}

// The pixels in the window of element `at` of y, row by row.
std::vector<Index> window_of(const PoolShape& s, Index at) {
  const Index top = at / s.channels / s.out_width() % s.out_height() * s.stride - s.padding;
  const Index left = at / s.channels % s.out_width() * s.stride - s.padding;
  std::vector<Index> pixels;
  for (Index row = top; row < top + s.kernel; ++row) {
    for (Index column = left; column < left + s.kernel; ++column) {
      if (row < 0 || row >= s.height || column < 0 || column >= s.width) continue;
      pixels.push_back(row * s.width + column);
    }
  }
  return pixels;
}

void forward(const MaxPoolForward& call) {
  const PoolShape& s = call.shape;
  for (Index at = 0; at < y_size(s); ++at) {
    call.winners[at] = -1;
    for (const Index pixel : window_of(s, at)) {
      const float value = call.x[source_of(s, at, pixel)];
      if (call.winners[at] < 0 || value > call.y[at] || std::isnan(value)) {
        call.y[at] = value;
        call.winners[at] = static_cast<std::int32_t>(pixel);
      }
    }
  }
}

void backward(const MaxPoolBackward& call) {
  std::vector<double> dx(x_size(call.shape));
  for (Index at = 0; at < y_size(call.shape); ++at) {
    dx[source_of(call.shape, at, call.winners[at])] += call.dy[at];
  }
  std::ranges::copy(dx, call.dx);
}

void average_forward(const AveragePoolForward& call) {
  const PoolShape& s = call.shape;
  for (Index at = 0; at < y_size(s); ++at) {
    double sum = 0;
    for (const Index pixel : window_of(s, at)) sum += call.x[source_of(s, at, pixel)];
    call.y[at] = static_cast<float>(sum / static_cast<double>(s.kernel * s.kernel));
  }
}

void average_backward(const AveragePoolBackward& call) {
  const PoolShape& s = call.shape;
  std::vector<double> dx(x_size(s));
  for (Index at = 0; at < y_size(s); ++at) {
    for (const Index pixel : window_of(s, at)) {
      dx[source_of(s, at, pixel)] += call.dy[at] / static_cast<double>(s.kernel * s.kernel);
    }
  }
  std::ranges::copy(dx, call.dx);
}

// Negative, so that padding would win if it could; with `extremes`, also full of ties.
std::vector<float> draw(Trial& trial, const PoolShape& shape, bool extremes) {
  trial.misalign(extremes);
  if (!extremes) return trial.uniform(x_size(shape), -1, 0.25F);
  std::vector<float> x = trial.whole(x_size(shape), -3, 0);
  for (float& value : x) {
    const Index choice = trial.random().below(20);
    if (choice < 10) value = choice < 2 ? not_a_number : choice < 3 ? infinity : -infinity;
  }
  return x;
}

void check_forward(Trial& trial, const PoolShape& shape, bool extremes) {
  const auto x = trial.input("x", draw(trial, shape, extremes));
  const auto y = trial.output("y", y_size(shape));
  const auto winners = trial.output<std::int32_t>("winners", y_size(shape));
  trial.run([&](Side on) { return MaxPoolForward{shape, on(x), on(y), on(winners)}; });
}

void check_backward(Trial& trial, const PoolShape& shape, bool extremes) {
  std::vector<float> values(y_size(shape));
  std::vector<std::int32_t> pixels(y_size(shape));
  forward({shape, draw(trial, shape, extremes).data(), values.data(), pixels.data()});
  if (!extremes) values = trial.uniform(y_size(shape));

  const auto winners = trial.input("winners", pixels);
  const auto dy = trial.input("dy", values);
  const auto dx =
      trial.output("dx", x_size(shape), {Trial::sum_error(shape.kernel * shape.kernel)});
  trial.run([&](Side on) { return MaxPoolBackward{shape, on(winners), on(dy), on(dx)}; });
}

void check_average(Trial& trial, const PoolShape& shape, bool extremes) {
  const auto x = trial.input("x", draw(trial, shape, extremes));
  std::vector<float> gradients = trial.uniform(y_size(shape));
  if (extremes) gradients[gradients.size() / 2] = not_a_number;
  const auto dy = trial.input("dy", gradients);
  const Tolerance within{Trial::sum_error(shape.kernel)};
  const auto y = trial.output("y", y_size(shape), within);
  const auto dx = trial.output("dx", x_size(shape), within);
  trial.run([&](Side on) { return AveragePoolForward{shape, on(x), on(y)}; });
  trial.run([&](Side on) { return AveragePoolBackward{shape, on(dy), on(dx)}; });
}

}  // namespace

void add_pool(kernels::Backend& reference, Cases& cases) {
  reference.provide<MaxPoolForward>(forward);
  reference.provide<MaxPoolBackward>(backward);
  reference.provide<AveragePoolForward>(average_forward);
  reference.provide<AveragePoolBackward>(average_backward);

  // Images, height, width, channels; kernel, stride, padding.
  const std::vector<PoolShape> shapes{{1, 1, 1, 1, 1, 1, 0},  {10, 8, 8, 6, 2, 2, 0},
                                      {3, 7, 5, 17, 2, 2, 0}, {2, 6, 6, 64, 2, 2, 1},
                                      {2, 9, 8, 37, 3, 2, 1}, {1, 5, 6, 33, 3, 1, 1},
                                      {70, 7, 8, 1, 2, 3, 0}, {2, 9, 7, 3, 5, 3, 2}};
  for (const PoolShape& s : shapes) {
    for (const bool extremes : {false, true}) {
      const std::string name =
          fmt::format("{}x{}x{}x{} kernel={} stride={} padding={}{}", s.images, s.height, s.width,
                      s.channels, s.kernel, s.stride, s.padding, extremes ? " extremes" : "");
      cases.push_back(
          {"max_pool_forward/" + name, [=](Trial& t) { check_forward(t, s, extremes); }});
      cases.push_back(
          {"max_pool_backward/" + name, [=](Trial& t) { check_backward(t, s, extremes); }});
      cases.push_back({"average_pool/" + name, [=](Trial& t) { check_average(t, s, extremes); }});
    }
  }
}

}  // namespace fedengine::conformance
