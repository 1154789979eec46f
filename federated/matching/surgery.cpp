#include <algorithm>
#include <numeric>

#include <fedengine/federated/matching/surgery.hpp>

namespace fedengine::federated {
namespace {

constexpr std::int32_t nothing = -1;

// A tensor whose element j along `axis` is the original's sources[j], or zero for `nothing`.
Tensor take(const Tensor& tensor, int axis, const std::vector<Index>& sources) {
  Shape shape = tensor.shape();
  const Index length = std::exchange(shape[axis], std::ssize(sources));
  const Tensor dense = tensor.with_strides(dense_strides(tensor.shape(), tensor.strides()));
  Tensor taken = Tensor::empty(shape, dense_strides(shape, tensor.strides()), Device::cpu());

  // In memory both are [outer, axis, inner].
  const Index inner = taken.strides()[axis];
  const float* from = dense.data();
  float* to = taken.data();
  for (const float* const end = to + taken.numel(); to != end; from += length * inner) {
    for (const Index source : sources) {
      if (inner == 1) {
        *to++ = source == nothing ? 0 : from[source];
      } else {
        to = source == nothing ? std::fill_n(to, inner, 0.0F)
                               : std::copy_n(from + source * inner, inner, to);
      }
    }
  }
  return taken;
}

// Replaces the group's `units` by those that `sources` names.
void rearrange(NamedTensors& tensors, const nn::PermutationGroup& group, Index units,
               const UnitMap& sources) {
  for (const nn::UnitAxis& along : axes_of(group)) {
    const auto found = tensors.find(along.tensor);
    if (found == tensors.end()) continue;
    Tensor& tensor = found->second;
    std::vector<Index> elements(along.first);
    std::iota(elements.begin(), elements.end(), 0);
    for (Index copy = 0; copy < along.copies; ++copy) {
      for (const Index unit : sources) {
        const Index start = along.first + (copy * units + unit) * along.block;
        for (Index i = 0; i < along.block; ++i) {
          elements.push_back(unit == nothing ? nothing : start + i);
        }
      }
    }
    const Index end = along.first + along.copies * units * along.block;
    for (Index i = end; i < tensor.size(along.axis); ++i) elements.push_back(i);
    tensor = take(tensor, along.axis, elements);
  }
}

// A view [units, copies, block, the other axes...] of a producer.
Tensor by_unit(const Tensor& tensor, const nn::UnitAxis& along) {
  const Index stride = tensor.strides()[along.axis];
  const Index run = tensor.size(along.axis) / along.copies;
  return tensor.alias(
      Shape{run / along.block, along.copies, along.block} + tensor.shape().without(along.axis),
      Shape{along.block * stride, run * stride, stride} + tensor.strides().without(along.axis));
}

// Calls `copy` on each producer, by unit, and on a view of its columns of `units` in that shape.
template <class Copy>
void pair_up(const NamedTensors& tensors, const nn::PermutationGroup& group, const Tensor& units,
             const Copy& copy) {
  Index first = 0;
  for (const nn::UnitAxis& along : group.producers) {
    const Tensor producer = by_unit(tensors.at(along.tensor), along);
    const Shape part = producer.shape().without(0);
    copy(producer, units.alias(Shape{units.size(0)} + part,
                               Shape{units.strides()[0]} + contiguous_strides(part), first));
    first += part.numel();
  }
}

}  // namespace

UnitMap identity_map(Index units) {
  UnitMap map(units);
  std::iota(map.begin(), map.end(), 0);
  return map;
}

std::vector<nn::UnitAxis> axes_of(const nn::PermutationGroup& group) {
  std::vector<nn::UnitAxis> axes = group.producers;
  axes.insert(axes.end(), group.followers.begin(), group.followers.end());
  axes.insert(axes.end(), group.consumers.begin(), group.consumers.end());
  return axes;
}

void scatter_units(NamedTensors& tensors, const nn::PermutationGroup& group, const UnitMap& map,
                   Index width) {
  if (map == identity_map(width)) return;
  UnitMap sources(width, nothing);
  for (std::int32_t unit = 0; const std::int32_t place : map) sources[place] = unit++;
  rearrange(tensors, group, std::ssize(map), sources);
}

void gather_units(NamedTensors& tensors, const nn::PermutationGroup& group, const UnitMap& map,
                  Index width) {
  rearrange(tensors, group, width, map);
}

Tensor read_units(const NamedTensors& tensors, const nn::PermutationGroup& group) {
  Index numbers = 0;
  for (const nn::UnitAxis& along : group.producers) numbers += tensors.at(along.tensor).numel();
  const nn::UnitAxis& first = group.producers.front();
  const Index count = by_unit(tensors.at(first.tensor), first).size(0);
  Tensor units = Tensor::empty({count, numbers / count});
  pair_up(tensors, group, units, [](const Tensor& from, const Tensor& to) { to.copy_from(from); });
  return units;
}

void write_units(NamedTensors& tensors, const nn::PermutationGroup& group, const Tensor& units) {
  for (const nn::UnitAxis& along : group.producers) {
    Tensor& producer = tensors.at(along.tensor);
    Shape shape = producer.shape();
    shape[along.axis] = along.copies * units.size(0) * along.block;
    producer = Tensor::empty(shape);
  }
  pair_up(tensors, group, units.contiguous(),
          [](const Tensor& to, const Tensor& from) { to.copy_from(from); });
}

}  // namespace fedengine::federated
