#include <fedengine/federated/matching/surgery.hpp>

namespace fedengine::federated {
namespace {

// A view [units, block, the other axes...].
Tensor by_unit(const Tensor& tensor, const nn::UnitAxis& along) {
  const Index stride = tensor.strides()[along.axis];
  const Index units = tensor.size(along.axis) / along.block;
  return tensor.alias(Shape{units, along.block} + tensor.shape().without(along.axis),
                      Shape{along.block * stride, stride} + tensor.strides().without(along.axis));
}

Tensor zeros_with_units(const Tensor& like, const nn::UnitAxis& along, Index units) {
  Shape shape = like.shape();
  shape[along.axis] = units * along.block;
  return Tensor::zeros(shape, like.device());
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

Tensor gather_units(const Tensor& tensor, const nn::UnitAxis& axis,
                    std::span<const std::int32_t> map) {
  Tensor gathered = zeros_with_units(tensor, axis, std::ssize(map));
  const Tensor from = by_unit(tensor, axis);
  const Tensor to = by_unit(gathered, axis);
  for (Index u = 0; u < std::ssize(map); ++u) to.select(0, u).copy_from(from.select(0, map[u]));
  return gathered;
}

Tensor scatter_units(const Tensor& tensor, const nn::UnitAxis& axis,
                     std::span<const std::int32_t> map, Index width) {
  Tensor scattered = zeros_with_units(tensor, axis, width);
  const Tensor from = by_unit(tensor, axis);
  const Tensor to = by_unit(scattered, axis);
  for (Index u = 0; u < std::ssize(map); ++u) to.select(0, map[u]).copy_from(from.select(0, u));
  return scattered;
}

Tensor read_units(const NamedTensors& tensors, const nn::PermutationGroup& group) {
  Index numbers = 0;
  for (const nn::UnitAxis& along : group.producers) numbers += tensors.at(along.tensor).numel();
  const nn::UnitAxis& first = group.producers.front();
  const Tensor producer = by_unit(tensors.at(first.tensor), first);
  Tensor units = Tensor::empty({producer.size(0), numbers / producer.size(0)}, producer.device());
  pair_up(tensors, group, units, [](const Tensor& from, const Tensor& to) { to.copy_from(from); });
  return units;
}

void write_units(const NamedTensors& tensors, const nn::PermutationGroup& group,
                 const Tensor& units) {
  pair_up(tensors, group, units.contiguous(),
          [](const Tensor& to, const Tensor& from) { to.copy_from(from); });
}

}  // namespace fedengine::federated
