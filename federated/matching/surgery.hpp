#pragma once

#include <span>
#include <vector>

#include <fedengine/nn/network.hpp>

// Moving hidden units about in a model's tensors, as its permutation groups describe them.
namespace fedengine::federated {

/// A copy of `tensor` whose unit u along `axis` is the original's unit map[u].
Tensor gather_units(const Tensor& tensor, const nn::UnitAxis& axis,
                    std::span<const std::int32_t> map);

/// A copy of `tensor` with `width` units along `axis`. Unit u moves to map[u]; the rest are zero.
Tensor scatter_units(const Tensor& tensor, const nn::UnitAxis& axis,
                     std::span<const std::int32_t> map, Index width);

/// [units, size]: a row for each of the group's units, with its part of each producer in turn.
Tensor read_units(const NamedTensors& tensors, const nn::PermutationGroup& group);

/// The reverse: writes such rows into the producers, which must have as many units.
void write_units(const NamedTensors& tensors, const nn::PermutationGroup& group,
                 const Tensor& units);

}  // namespace fedengine::federated
