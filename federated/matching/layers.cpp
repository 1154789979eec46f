#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/matching/layers.hpp>
#include <fedengine/federated/model.hpp>

namespace fedengine::federated {
namespace {

void check_axis(const Layout& layout, const nn::UnitAxis& along, Index units) {
  const Shape& shape = layout.slot(along.tensor).shape;
  if (along.axis < 0 || along.axis >= shape.rank() || shape[along.axis] != units * along.block) {
    throw InputError(fmt::format("axis {} of '{}', which is {}, is not {} units of {}", along.axis,
                                 along.tensor, shape.str(), units, along.block));
  }
}

Layers find_layers(nn::Network& model, const nn::Widths& widths, Index classes) {
  const Layout& layout = model.parameters().layout();
  Layers layers{model.permutation_groups()};
  if (!std::ranges::equal(layers.hidden, widths, {}, &nn::PermutationGroup::units)) {
    throw InputError("its permutation_groups() must describe each of its hidden widths in turn");
  }

  std::set<std::string> produced;
  for (const nn::PermutationGroup& group : layers.hidden) {
    if (group.producers.empty() || group.consumers.empty()) {
      throw InputError("a permutation group has no producer or no consumer");
    }
    for (const auto* axes : {&group.producers, &group.consumers}) {
      for (const nn::UnitAxis& along : *axes) {
        check_axis(layout, along, group.units);
        if (produced.contains(along.tensor)) {
          throw InputError(fmt::format("'{}' is shared or recurrent", along.tensor));
        }
        if (axes == &group.producers) produced.insert(along.tensor);
      }
    }
  }

  std::set<int> ranks;
  for (const Slot& slot : layout.slots()) {
    if (produced.contains(slot.name)) continue;
    const int rank = slot.shape.rank();
    if (rank < 1 || rank > 2 || slot.shape[0] != classes || !ranks.insert(rank).second) {
      throw InputError(
          fmt::format("'{}' is in neither a permutation group nor the output layer", slot.name));
    }
    layers.output.push_back(slot.name);
  }
  return layers;
}

}  // namespace

Layers layers_of(const Task& task) {
  const nn::Architecture& architecture = task.architecture;
  const auto model = build(architecture, architecture.widths);
  try {
    return find_layers(*model, architecture.widths, task.data.classes);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("FedMA cannot match model '{}': {}", architecture.name, error.what()));
  }
}

}  // namespace fedengine::federated
