#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/matching/layers.hpp>
#include <fedengine/federated/matching/surgery.hpp>
#include <fedengine/federated/model.hpp>

namespace fedengine::federated {
namespace {

using Kind = nn::PermutationGroup::Kind;

[[noreturn]] void refuse_shared(const std::string& tensor) {
  throw InputError(fmt::format("'{}' is shared or recurrent", tensor));
}

// A producer's axis holds the units and nothing else.
void check_axis(const Layout& layout, const nn::UnitAxis& along, Index units, bool is_producer) {
  const Shape& shape = layout.slot(along.tensor).shape;
  const Index length = along.axis >= 0 && along.axis < shape.rank() ? shape[along.axis] : 0;
  const Index used = along.copies * units * along.block;
  if (along.block < 1 || along.copies < 1 || along.first < 0 || along.first + used > length ||
      (is_producer && used != length)) {
    throw InputError(fmt::format("axis {} of '{}', which is {}, is not {} units of {}", along.axis,
                                 along.tensor, shape.str(), units, along.copies * along.block));
  }
}

void check_group(const nn::PermutationGroup& group, const Layout& layout, bool classifies) {
  if (group.producers.empty() || (classifies && group.consumers.empty())) {
    throw InputError("a permutation group has no producer or no consumer");
  }
  if (group.parts < 1 || group.units % group.parts != 0 ||
      (group.parts > 1 && group.kind != Kind::fixed)) {
    throw InputError(
        fmt::format("a group in {} parts must be fixed, and they must divide its {} "
                    "units",
                    group.parts, group.units));
  }
  // Only a recurrent layer's followers may have the units along two axes.
  std::set<std::pair<std::string, int>> seen;
  for (const auto* axes : {&group.producers, &group.consumers, &group.followers}) {
    for (const nn::UnitAxis& along : *axes) {
      check_axis(layout, along, group.units, axes == &group.producers);
      const bool recurs = axes == &group.followers && group.kind == Kind::recurrent;
      if (!seen.emplace(along.tensor, recurs ? along.axis : 0).second) refuse_shared(along.tensor);
    }
  }
}

std::vector<Stage> stages_of(const std::vector<nn::PermutationGroup>& groups) {
  std::vector<Stage> stages;
  for (Index index = 0; const nn::PermutationGroup& group : groups) {
    auto stage = std::ranges::find_if(stages, [&](const Stage& earlier) {
      const nn::PermutationGroup& first = groups[earlier.groups.front()];
      return group.kind == Kind::fixed && first.kind == Kind::fixed && first.stage == group.stage;
    });
    if (stage == stages.end()) stage = stages.insert(stage, {group.kind});
    stage->groups.push_back(index++);
  }
  return stages;
}

// Gives each stage its tensors, and lists those that are left.
void assign_tensors(Layers& layers, const Layout& layout) {
  std::set<std::string> frozen;
  for (Stage& stage : layers.stages) {
    std::set<std::string> own;
    for (const Index index : stage.groups) {
      const nn::PermutationGroup& group = layers.groups[index];
      for (const nn::UnitAxis& along : axes_of(group)) {
        if (frozen.contains(along.tensor)) refuse_shared(along.tensor);
      }
      for (const nn::UnitAxis& along : group.producers) own.insert(along.tensor);
      for (const nn::UnitAxis& along : group.followers) {
        if (group.kind != Kind::recurrent || layout.slot(along.tensor).statistic) continue;
        own.insert(along.tensor);
      }
    }
    stage.tensors.assign(own.begin(), own.end());
    frozen.merge(own);
  }
  for (const Slot& slot : layout.slots()) {
    if (frozen.contains(slot.name)) continue;
    (slot.statistic ? layers.statistics : layers.others).push_back(slot.name);
  }
}

bool is_follower(const Layers& layers, const std::string& name) {
  return std::ranges::any_of(layers.groups, [&](const nn::PermutationGroup& group) {
    return std::ranges::count(group.followers, name, &nn::UnitAxis::tensor) > 0;
  });
}

// Names and shapes cannot tell a classifier's output layer from a decoder that only pretraining
// uses, but the tape can: with all else frozen, it shows which half of the model reads a tensor.
void find_output(Layers& layers, nn::Network& model, const datasets::Dataset& data) {
  Parameters& parameters = model.parameters();
  const Tensor x = data.first_sample();
  model.eval();
  for (const std::string& name : std::exchange(layers.others, {})) {
    if (is_follower(layers, name)) {
      layers.others.push_back(name);
      continue;
    }
    std::vector<std::string> frozen;
    for (const Slot& slot : parameters.layout().slots()) {
      if (slot.name != name) frozen.push_back(slot.name);
    }
    parameters.freeze(frozen);
    const Tensor features = model.features(x);
    const bool is_read = model.head(features).requires_grad();
    const Shape& shape = parameters.layout().slot(name).shape;
    if (features.requires_grad() || (is_read && (shape.rank() < 1 || shape[0] != data.classes))) {
      throw InputError(
          fmt::format("'{}' is in neither a permutation group nor the output layer", name));
    }
    (is_read ? layers.output : layers.others).push_back(name);
  }
}

Layers find_layers(nn::Network& model, const Task& task) {
  const Layout& layout = model.parameters().layout();
  Layers layers{.groups = groups_of(model),
                .numbers = layout.numel(),
                .pretrained = model.pretrained_layers() > 0};
  if (!std::ranges::equal(layers.groups, task.architecture.widths, {},
                          &nn::PermutationGroup::units)) {
    throw InputError("its permutation_groups() must describe each of its hidden widths in turn");
  }
  for (const nn::PermutationGroup& group : layers.groups) {
    check_group(group, layout, model.classifies());
  }
  layers.stages = stages_of(layers.groups);
  assign_tensors(layers, layout);
  if (model.classifies()) find_output(layers, model, task.data);
  return layers;
}

}  // namespace

std::vector<nn::PermutationGroup> groups_of(const nn::Network& model) {
  std::vector<nn::PermutationGroup> groups = model.permutation_groups();
  const bool tied =
      std::ranges::any_of(groups, [](const auto& group) { return group.consumers.empty(); });
  for (Index unused_stage = 0; nn::PermutationGroup & group : groups) {
    if (!tied || group.kind != Kind::layer) continue;
    group.kind = Kind::fixed;
    group.stage = --unused_stage;
  }
  return groups;
}

Layers layers_of(const Task& task) {
  const nn::Architecture& architecture = task.architecture;
  const auto model = build(architecture, architecture.widths);
  try {
    return find_layers(*model, task);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("FedMA cannot match model '{}': {}", architecture.name, error.what()));
  }
}

}  // namespace fedengine::federated
