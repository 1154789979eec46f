#include <fmt/format.h>

#include <array>
#include <cmath>

#include <fedengine/tests/conformance/layer.hpp>

namespace fedengine::conformance {

std::string Variant::str() const {
  constexpr std::array targets{"absent", "overwrite", "accumulate", "scaled", "step"};
  constexpr std::array nans{"", " nan-in-x", " nan-in-weight", " nan-in-dy"};
  return fmt::format("weight={} bias={}{}{}{}{}", targets[static_cast<int>(d_weight)],
                     targets[static_cast<int>(d_bias)], dx ? "" : " no-dx",
                     misaligned ? " misaligned" : "", x_size == 1 ? "" : " large",
                     nans[static_cast<int>(nan_in)]);
}

Variant variant(Index number) {
  using enum Target;
  // Eleven, a prime, so that the cycle does not fall in step with a loop over shapes.
  constexpr std::array<Variant, 11> variants{{{step, step},
                                              {overwrite, overwrite},
                                              {accumulate, accumulate},
                                              {step, step, false},
                                              {scaled, scaled},
                                              {step, absent},
                                              {absent, overwrite},
                                              {overwrite, overwrite, false},
                                              {accumulate, step, true, false, 200},
                                              {absent, absent},
                                              {step, accumulate}}};
  Variant chosen = variants[number % std::ssize(variants)];
  chosen.misaligned = number % 2 == 1;
  return chosen;
}

void store_gradient(const kernels::GradientTarget& target, Index client,
                    const std::vector<double>& gradient) {
  if (target.data == nullptr) return;
  const double scale = target.scale != nullptr ? target.scale[client] : 1;
  for (Index i = 0; i < std::ssize(gradient); ++i) {
    float& element = target.data[client * target.stride + i];
    element = static_cast<float>((target.accumulate ? element : 0) + scale * gradient[i]);
  }
}

Layer::Layer(Trial& trial, const Variant& variant, Index clients, Index x_size, Index weight_size,
             Index bias_size, Index y_size)
    : x(trial.uniform(clients * x_size, -variant.x_size, variant.x_size)),
      weight(trial.uniform(clients * weight_size)),
      bias(trial.uniform(variant.d_bias == Target::absent ? 0 : clients * bias_size)),
      dy(trial.uniform(clients * y_size)),
      trial_(trial),
      clients_(clients),
      has_nan_(variant.nan_in != Operand::none) {
  trial.misalign(variant.misaligned);
  if (!has_nan_) return;
  auto& values = variant.nan_in == Operand::x ? x : variant.nan_in == Operand::dy ? dy : weight;
  const Index size = std::ssize(values) / clients;
  for (const Index at : {size / 3, size / 2, size - 1}) values[at] = not_a_number;
}

Tolerance Layer::within(double error, Index stride) const {
  if (!has_nan_) return {error};
  return {error, 0, [stride](Index at, double got) { return at < stride && std::isnan(got); }};
}

Weights Layer::place(const std::string& name, const std::vector<float>& values, Target target,
                     double error) const {
  if (values.empty()) return {};
  const Index size = std::ssize(values) / clients_;
  const Index stride = trial_.misaligned() ? size + 3 : kernels::round_up(size, 16) + 16;
  Weights weights{.stride = clients_ == 1 ? 0 : stride,
                  .accumulate = target == Target::accumulate || target == Target::step};
  if (target == Target::scaled || target == Target::step) {
    std::vector<float> scales = trial_.uniform(clients_, -1, -0.5F);
    if (clients_ > 2) scales[1] = 0;  // A client that has finished.
    weights.scales = trial_.input("the scale of d_" + name, scales);
  }
  if (target == Target::step) {
    weights.values = trial_.in_place(name, spread(values, size, stride), within(error, stride));
    weights.target = weights.values;
    weights.target_stride = weights.stride;
    return weights;
  }
  weights.values = trial_.input(name, spread(values, size, stride));
  if (target == Target::absent) return weights;
  weights.target_stride = stride + 16;
  const std::vector<float> before = weights.accumulate ? trial_.uniform(clients_ * size)
                                                       : std::vector(values.size(), blank_float);
  weights.target = trial_.in_place("d_" + name, spread(before, size, weights.target_stride),
                                   within(error, weights.target_stride));
  return weights;
}

}  // namespace fedengine::conformance
