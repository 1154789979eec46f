#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <fedengine/kernels/norm.hpp>
#include <fedengine/tests/conformance/layer.hpp>

namespace fedengine::conformance {
namespace {

using kernels::NormBackward;
using kernels::NormForward;
using kernels::NormKind;
using kernels::NormShape;

Index x_size(const NormShape& s) { return s.clients * s.batch * s.pixels * s.channels; }

// The elements of x, without padding, that share one mean and variance.
struct Group {
  Index client, number;
  std::vector<Index> elements;
};

std::vector<Group> groups_of(const NormShape& s) {
  const bool by_sample = s.kind == NormKind::sample;
  std::vector<Group> groups(s.clients * (by_sample ? s.batch : 1) * s.groups);
  for (Index at = 0; at < x_size(s); ++at) {
    const Index sample = at / s.channels / s.pixels;
    const Index client = sample / s.batch;
    const Index number = at % s.channels / (s.channels / s.groups);
    Group& group = groups[(by_sample ? sample : client) * s.groups + number];
    group.client = client;
    group.number = number;
    if (s.rows == nullptr || sample % s.batch < s.rows[client]) group.elements.push_back(at);
  }
  return groups;
}

void forward(const NormForward& call) {
  const NormShape& s = call.shape;
  std::fill_n(call.y, x_size(s), 0.0F);
  for (Index index = 0; const auto& [client, number, elements] : groups_of(s)) {
    const auto count = static_cast<double>(elements.size());
    double mean = 0;
    double variance = 0;
    for (const Index at : elements) mean += call.x[at] / count;
    for (const Index at : elements) variance += std::pow(call.x[at] - mean, 2) / count;

    const Index kept = client * call.running.stride + number;
    if (s.kind == NormKind::running) {
      mean = call.running.mean[kept];
      variance = call.running.variance[kept];
    } else if (count < 2) {
      variance = INFINITY;
    } else if (s.kind == NormKind::batch) {
      const auto blend = [&](float& running, double measured) {
        running = static_cast<float>((1.0 - call.momentum) * running + call.momentum * measured);
      };
      blend(call.running.mean[kept], mean);
      blend(call.running.variance[kept], variance * count / (count - 1));
    }

    const double inverse = 1 / std::sqrt(variance + call.epsilon);
    call.mean[index] = static_cast<float>(mean);
    call.inverse_deviation[index++] = static_cast<float>(inverse);
    for (const Index at : elements) {
      const Index c = at % s.channels;
      double y =
          (call.x[at] - mean) * inverse * call.weight.of(client)[c] + call.bias.of(client)[c];
      if (call.residual != nullptr) y += call.residual[at];
      call.y[at] = static_cast<float>(s.relu && y < 0 ? 0 : y);
    }
  }
}

void backward(const NormBackward& call) {
  const NormShape& s = call.shape;
  std::vector<float> dx(x_size(s));
  std::vector<float> d_residual(x_size(s));
  std::vector d_weight(s.clients, std::vector<double>(s.channels));
  std::vector d_bias = d_weight;
  for (Index index = 0; const Group& group : groups_of(s)) {
    const double mean = call.mean[index];
    const double inverse = call.inverse_deviation[index++];
    const auto z = [&](Index at) { return (call.x[at] - mean) * inverse; };
    const auto dz = [&](Index at) {
      return double{d_residual[at]} * call.weight.of(group.client)[at % s.channels];
    };
    double level = 0;
    double slope = 0;
    for (const Index at : group.elements) {
      d_residual[at] = s.relu && call.y[at] <= 0 ? 0 : call.dy[at];
      d_bias[group.client][at % s.channels] += d_residual[at];
      d_weight[group.client][at % s.channels] += d_residual[at] * z(at);
      level += dz(at) / static_cast<double>(group.elements.size());
      slope += dz(at) * z(at) / static_cast<double>(group.elements.size());
    }
    for (const Index at : group.elements) {
      const double through_statistics = s.kind == NormKind::running ? 0 : level + z(at) * slope;
      dx[at] = static_cast<float>(inverse * (dz(at) - through_statistics));
    }
  }
  if (call.dx != nullptr) std::ranges::copy(dx, call.dx);
  if (call.d_residual != nullptr) std::ranges::copy(d_residual, call.d_residual);
  for (Index client = 0; client < s.clients; ++client) {
    store_gradient(call.d_weight, client, d_weight[client]);
    store_gradient(call.d_bias, client, d_bias[client]);
  }
}

struct NormCase {
  NormShape shape;
  std::vector<std::int32_t> rows;  // Empty if there is no padding.
  Variant variant;
  bool residual = false;
  float offset = 0;  // Added to x. A large one defeats E[x^2] - E[x]^2.

  // A few random values may lie close together, and dividing by their spread magnifies x's
  // rounding. This bounds that at 10.
  float epsilon() const { return 0.01F * variant.x_size * variant.x_size; }
  // In units of x's spread.
  double mean_error() const { return Trial::sum_error(0) + 4 * roundoff * offset; }
};

// A case's operands on the host. Padding is NaN, which must reach no result.
struct Operands : Layer {
  Operands(Trial& trial, const NormCase& c)
      : Layer(trial, with_bias(c.variant), c.shape.clients, x_size(c.shape) / c.shape.clients,
              c.shape.channels, c.shape.channels, x_size(c.shape) / c.shape.clients),
        residual(trial.uniform(c.residual ? x_size(c.shape) : 0)),
        running_mean(trial.uniform(std::ssize(weight), c.offset - 1, c.offset + 1)),
        running_variance(trial.uniform(std::ssize(weight), 50 * c.epsilon(), 200 * c.epsilon())) {
    for (float& value : x) value += c.offset;
    const Index sample = c.shape.pixels * c.shape.channels;
    for (Index at = 0; !c.rows.empty() && at < std::ssize(x); ++at) {
      if (at / sample % c.shape.batch < c.rows[at / sample / c.shape.batch]) continue;
      x[at] = dy[at] = not_a_number;
      if (c.residual) residual[at] = not_a_number;
    }
  }

  static Variant with_bias(Variant variant) {
    variant.d_bias = Target::overwrite;
    return variant;
  }

  std::vector<float> residual, running_mean, running_variance;
};

template <class T>
Array<T> input_unless_empty(Trial& trial, const char* name, const std::vector<T>& values) {
  return values.empty() ? Array<T>() : trial.input(name, values);
}

NormShape with_rows(NormShape shape, const std::int32_t* rows) {
  shape.rows = rows;
  return shape;
}

void check_forward(Trial& trial, const NormCase& c) {
  const NormShape& s = c.shape;
  const Operands operands(trial, c);
  const auto rows = input_unless_empty(trial, "rows", c.rows);
  const auto x = trial.input("x", operands.x);
  const auto residual = input_unless_empty(trial, "residual", operands.residual);
  const Weights weight = operands.place("weight", operands.weight);
  const Weights bias = operands.place("bias", operands.bias);

  const double error = c.mean_error();
  const Tolerance of_mean{error * c.variant.x_size};
  const Tolerance of_spread{0, 4 * error};
  const Index stride = s.channels + 5;
  const auto running = [&](const char* name, const std::vector<float>& values, Tolerance within) {
    if (s.kind == NormKind::sample) return Array<float>();
    return trial.in_place(name, spread(values, s.channels, stride),
                          s.kind == NormKind::batch ? std::move(within) : Tolerance{});
  };
  const auto running_mean = running("running_mean", operands.running_mean, of_mean);
  const auto running_variance = running("running_variance", operands.running_variance, of_spread);
  const auto y = trial.output("y", x_size(s), {10 * error});
  const auto mean = trial.output("mean", s.sets() * s.groups, of_mean);
  const auto inverse = trial.output("inverse_deviation", s.sets() * s.groups, of_spread);
  trial.run([&](Side on) {
    return NormForward{.shape = with_rows(s, on(rows)),
                       .epsilon = c.epsilon(),
                       .momentum = 0.25F,
                       .x = on(x),
                       .weight = weight.on(on),
                       .bias = bias.on(on),
                       .residual = on(residual),
                       .running = {on(running_mean), on(running_variance), stride},
                       .y = on(y),
                       .mean = on(mean),
                       .inverse_deviation = on(inverse)};
  });
}

void check_backward(Trial& trial, const NormCase& c) {
  const NormShape& s = c.shape;
  Operands operands(trial, c);
  std::vector<float> outputs(x_size(s));
  std::vector<float> means(s.sets() * s.groups);
  std::vector<float> inverses(means.size());
  forward({.shape = with_rows(s, c.rows.empty() ? nullptr : c.rows.data()),
           .epsilon = c.epsilon(),
           .momentum = 0,
           .x = operands.x.data(),
           .weight = {operands.weight.data(), s.channels},
           .bias = {operands.bias.data(), s.channels},
           .residual = c.residual ? operands.residual.data() : nullptr,
           .running = {operands.running_mean.data(), operands.running_variance.data(), s.channels},
           .y = outputs.data(),
           .mean = means.data(),
           .inverse_deviation = inverses.data()});

  const auto rows = input_unless_empty(trial, "rows", c.rows);
  const auto x = trial.input("x", operands.x);
  const auto y = trial.input("y", outputs);
  const auto dy = trial.input("dy", operands.dy);
  const auto mean = trial.input("mean", means);
  const auto inverse = trial.input("inverse_deviation", inverses);
  const double error = 2 * Trial::sum_error(s.batch * s.pixels);
  const Weights weight = operands.place("weight", operands.weight, c.variant.d_weight, error);
  const Weights bias = operands.place("bias", operands.bias, c.variant.d_bias, error);
  const Tolerance of_dx{Trial::sum_error(0) / std::sqrt(c.epsilon())};
  const auto dx = c.variant.dx ? trial.output("dx", x_size(s), of_dx) : Array<float>();
  const auto d_residual = c.residual ? trial.output("d_residual", x_size(s)) : Array<float>();
  trial.run([&](Side on) {
    return NormBackward{.shape = with_rows(s, on(rows)),
                        .x = on(x),
                        .weight = weight.on(on),
                        .mean = on(mean),
                        .inverse_deviation = on(inverse),
                        .y = on(y),
                        .dy = on(dy),
                        .dx = on(dx),
                        .d_residual = on(d_residual),
                        .d_weight = weight.target_on(on),
                        .d_bias = bias.target_on(on)};
  });
}

// Adds the case, whose groups and rows are given for all kinds, as this kind.
void add_as(Cases& cases, NormKind kind, NormCase c) {
  NormShape& s = c.shape;
  s.kind = kind;
  if (kind == NormKind::sample) {
    c.rows.clear();
  } else {
    s.groups = s.channels;
  }
  constexpr std::array names{"batch", "running", "sample"};
  const std::string name =
      fmt::format("{} {}x{}x{}x{} groups={} rows=[{}]{}{}{} {}", names[static_cast<int>(kind)],
                  s.clients, s.batch, s.pixels, s.channels, s.groups, fmt::join(c.rows, ","),
                  c.residual ? " residual" : "", s.relu ? " relu" : "",
                  c.offset == 0 ? "" : " offset", c.variant.str());
  cases.push_back({"norm_forward/" + name, [=](Trial& t) { check_forward(t, c); }});
  cases.push_back({"norm_backward/" + name, [=](Trial& t) { check_backward(t, c); }});
}

}  // namespace

void add_norm(kernels::Backend& reference, Cases& cases) {
  reference.provide<NormForward>(forward);
  reference.provide<NormBackward>(backward);

  // Clients, batch, pixels, channels, GroupNorm's groups; and BatchNorm's rows.
  const std::vector<NormCase> layers{{{1, 1, 1, 1, 1}},
                                     {{1, 2, 1, 7, 7}},
                                     {{5, 10, 1, 37, 1}, {10, 3, 0, 1, 7}},
                                     {{3, 4, 9, 6, 2}, {1, 0, 4}},
                                     {{2, 3, 64, 16, 16}},
                                     {{2, 5, 13, 33, 3}, {5, 2}},
                                     {{2, 10, 4, 64, 2}, {7, 10}},
                                     {{1, 3, 1, 514, 2}, {2}},
                                     {{2, 3, 301, 12, 4}, {3, 1}},
                                     {{1, 2, 17000, 2, 1}},
                                     {{1, 300, 1, 17, 1}},
                                     {{70, 2, 3, 4, 2}}};
  const NormCase ragged{{3, 6, 20, 18, 2}, {5, 6, 2}};
  Index number = 0;
  for (const NormKind kind : {NormKind::batch, NormKind::running, NormKind::sample}) {
    for (NormCase layer : layers) {
      layer.shape.relu = number % 5 < 3;
      layer.residual = number % 3 == 0;
      layer.variant = variant(number++);
      add_as(cases, kind, layer);
    }
    add_as(cases, kind, {.shape = {2, 8, 90, 10, 2}, .rows = {8, 3}, .offset = 1000});
    for (const Operand operand : {Operand::x, Operand::weight, Operand::dy}) {
      NormCase layer = ragged;
      layer.shape.relu = operand != Operand::weight;
      layer.variant.nan_in = operand;
      add_as(cases, kind, layer);
    }
  }
}

}  // namespace fedengine::conformance
