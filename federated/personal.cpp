#include <algorithm>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/federated/personal.hpp>

namespace fedengine::federated {
namespace {

using Names = std::vector<std::string>;

// "fc1" for "fc1.weight".
std::string layer_of(const Slot& slot) { return slot.name.substr(0, slot.name.rfind('.')); }

Names tensors_of(const Layout& layout, const Names& layers) {
  Names names;
  for (const Slot& slot : layout.slots()) {
    if (std::ranges::count(layers, layer_of(slot)) > 0) names.push_back(slot.name);
  }
  return names;
}

}  // namespace

PersonalParts::PersonalParts(const Model& initial, Names names) : names_(std::move(names)) {
  for (const std::string& name : names_) initial.layout.slot(name);
  for (const Slot& slot : initial.layout.slots()) {
    if (std::ranges::count(names_, slot.name) == 0) {
      shared_names_.push_back(slot.name);
      shared_numel_ += slot.shape.numel();
      continue;
    }
    if (runs_.empty() || runs_.back().first + runs_.back().size != slot.offset)
      runs_.push_back({slot.offset, 0, packed_.size()});
    runs_.back().size += slot.end - slot.offset;
    packed_.add(slot.name, Layout::view(initial.weights, slot).select(0, 0), slot.statistic);
  }
  if (!names_.empty()) initial_ = pack(initial.weights);
}

Tensor PersonalParts::pack(const Tensor& weights) const {
  Tensor parts = Tensor::empty({weights.size(0), packed_.size()}, weights.device());
  for (const auto [first, size, packed] : runs_)
    parts.narrow(1, packed, size).copy_from(weights.narrow(1, first, size));
  return parts;
}

void PersonalParts::unpack(const Tensor& parts, const Tensor& weights) const {
  for (const auto [first, size, packed] : runs_)
    weights.narrow(1, first, size).copy_from(parts.narrow(-1, packed, size));
}

Names all_tensors(const Layout& layout) {
  Names names;
  for (const Slot& slot : layout.slots()) names.push_back(slot.name);
  return names;
}

Names normalisation_tensors(const Layout& layout) {
  Names layers;
  for (const Slot& slot : layout.slots()) {
    if (slot.statistic) layers.push_back(layer_of(slot));
  }
  return tensors_of(layout, layers);
}

Names last_layers(nn::Network& network, const Tensor& sample, Index count) {
  // The tape tells which tensors the head reads, wherever they were registered.
  const Parameters& parameters = network.parameters();
  const Scoped recording(grad_enabled(), true);
  network.eval();
  network.head(network.features(sample).with_grad()).backward();

  Names layers;  // From the output back.
  for (const bool head : {true, false}) {
    for (auto i = std::ssize(parameters.list()) - 1; i >= 0; --i) {
      const Slot& slot = parameters.layout().slots()[i];
      if (slot.statistic || parameters.list()[i].tensor().grad().defined() != head) continue;
      if (std::ranges::count(layers, layer_of(slot)) == 0) layers.push_back(layer_of(slot));
    }
  }
  layers.resize(std::min(count, std::ssize(layers)));
  return tensors_of(parameters.layout(), layers);
}

}  // namespace fedengine::federated
