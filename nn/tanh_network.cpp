#include <string>
#include <utility>

#include <fedengine/engine/ops/concatenate.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/nn/tanh_network.hpp>

namespace fedengine::nn {
namespace {

std::string layer_name(std::size_t layer) { return "fc" + std::to_string(layer + 1); }

}  // namespace

TanhNetwork::TanhNetwork(Index inputs, Widths widths, Index classes, Connections connections)
    : inputs_(inputs), widths_(std::move(widths)), bridged_(connections == Connections::bridged) {
  const auto add = [&](Index units) {
    layers_.push_back(&add_module(layer_name(layers_.size()), Linear(inputs, units)));
    inputs = (bridged_ ? inputs : 0) + units;
  };
  std::ranges::for_each(widths_, add);
  add(classes);
}

double TanhNetwork::count_parameters(Index inputs, const Widths& widths, Index classes,
                                     Connections connections) {
  auto read = static_cast<double>(inputs);
  double parameters = 0;
  const auto count = [&](double units) {
    parameters += units * (read + 1);
    read = (connections == Connections::bridged ? read : 0) + units;
  };
  std::ranges::for_each(widths, count);
  count(static_cast<double>(classes));
  return parameters;
}

Tensor TanhNetwork::features(const Tensor& x) {
  Tensor read = x.reshape({x.size(0), -1});
  for (std::size_t layer = 0; layer < widths_.size(); ++layer) {
    const Tensor units = tanh((*layers_[layer])(read));
    read = bridged_ ? concatenate({read, units}, 1) : units;
  }
  return read;
}

std::vector<PermutationGroup> TanhNetwork::permutation_groups() const {
  std::vector<PermutationGroup> groups;
  Index before = inputs_;
  for (std::size_t layer = 0; layer < widths_.size(); ++layer) {
    const std::string name = layer_name(layer);
    PermutationGroup group{widths_[layer], {{name + ".weight"}, {name + ".bias"}}};
    const std::size_t last_reader = bridged_ ? widths_.size() : layer + 1;
    for (std::size_t reader = layer + 1; reader <= last_reader; ++reader) {
      group.consumers.push_back(
          {.tensor = layer_name(reader) + ".weight", .axis = 1, .first = bridged_ ? before : 0});
    }
    groups.push_back(std::move(group));
    before += widths_[layer];
  }
  return groups;
}

}  // namespace fedengine::nn
