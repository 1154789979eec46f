#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/layout.hpp>

namespace fedengine {

void Layout::add(std::string name, const Tensor& like, bool statistic) {
  if (std::ranges::count(slots_, name, &Slot::name) > 0) {
    throw InputError(fmt::format("the model has two tensors named '{}'", name));
  }
  constexpr Index floats_in_cache_line = 16;
  slots_.push_back({std::move(name), like.shape(), dense_strides(like.shape(), like.strides()),
                    size(), size() + kernels::round_up(like.numel(), floats_in_cache_line),
                    statistic});
}

const Slot& Layout::slot(std::string_view name) const {
  const auto found = std::ranges::find(slots_, name, &Slot::name);
  if (found == slots_.end()) throw InputError(fmt::format("the model has no tensor '{}'", name));
  return *found;
}

Index Layout::learned_size() const {
  const auto first = std::ranges::find(slots_, true, &Slot::statistic);
  return first == slots_.end() ? size() : first->offset;
}

void Layout::clear_statistics(const Tensor& flat) const {
  if (const Index first = learned_size(); first < size())
    flat.narrow(1, first, size() - first).fill(0);
}

Index Layout::numel() const {
  Index total = 0;
  for (const Slot& slot : slots_) total += slot.shape.numel();
  return total;
}

Tensor Layout::view(const Tensor& flat, const Slot& slot) {
  return flat.alias(Shape{flat.size(0)} + slot.shape, Shape{flat.strides()[0]} + slot.strides,
                    slot.offset);
}

NamedTensors Layout::unpack(const Tensor& flat, Index row) const {
  NamedTensors tensors;
  for (const Slot& slot : slots_) tensors[slot.name] = view(flat, slot).select(0, row);
  return tensors;
}

Tensor Layout::pack(const NamedTensors& tensors) const {
  Tensor flat = Tensor::zeros({1, size()});
  for (const Slot& slot : slots_) {
    const auto found = tensors.find(slot.name);
    if (found == tensors.end()) {
      throw InputError(fmt::format("the weights have no tensor '{}'", slot.name));
    }
    const Tensor& tensor = found->second;
    if (tensor.shape() != slot.shape || tensor.dtype() != DType::float32) {
      throw InputError(fmt::format("'{}' is {} {} in the weights, but float32 {} in the model",
                                   slot.name, name_of(tensor.dtype()), tensor.shape().str(),
                                   slot.shape.str()));
    }
    view(flat, slot).copy_from(tensor);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with("num_batches_tracked")) slot(name);
  }
  return flat;
}

}  // namespace fedengine
