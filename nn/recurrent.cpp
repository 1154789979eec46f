#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/nn/initialize.hpp>
#include <fedengine/nn/recurrent.hpp>

namespace fedengine::nn {

Recurrent::Recurrent(Cell cell, Index inputs, const std::vector<Index>& hidden) : cell_(cell) {
  if (hidden.empty()) throw InputError("a recurrent module needs at least one layer");
  for (const Index units : hidden) {
    const auto add = [&](const char* name, const Shape& shape) {
      return add_parameter(fmt::format("{}_l{}", name, layers_.size()),
                           default_initial(shape, units));
    };
    const Index gates = kernels::RecurrentShape{.hidden = units, .cell = cell}.gates();
    layers_.push_back({add("weight_ih", {gates, inputs}), add("weight_hh", {gates, units}),
                       add("bias_ih", {gates}), add("bias_hh", {gates})});
    inputs = units;
  }
}

Recurrent::Recurrent(Cell cell, Index inputs, Index hidden, Index layers)
    : Recurrent(cell, inputs, std::vector(std::max<Index>(layers, 0), hidden)) {}

Tensor Recurrent::forward(Tensor x, const Tensor& lengths) const {
  for (const auto& [weight_ih, weight_hh, bias_ih, bias_hh] : layers_) {
    x = recurrent(cell_, x, {weight_ih, weight_hh, bias_ih, bias_hh}, lengths);
  }
  return x;
}

}  // namespace fedengine::nn
