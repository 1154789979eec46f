#pragma once

#include <cstdint>
#include <vector>

#include <fedengine/nn/network.hpp>

// Moving hidden units about in a model's tensors, as its permutation groups describe them. The
// tensors are on the host. Those that change are replaced by new ones, laid out as they were.
namespace fedengine::federated {

/// For each of a client's units, the global unit that it is a member of. No two share one.
using UnitMap = std::vector<std::int32_t>;

/// The map that leaves this many units where they are.
UnitMap identity_map(Index units);

/// Its producers, followers and consumers.
std::vector<nn::UnitAxis> axes_of(const nn::PermutationGroup& group);

/// Gives the group `width` units, in those of its tensors that are in `tensors`. Unit u moves to
/// map[u], and the rest are zero.
void scatter_units(NamedTensors& tensors, const nn::PermutationGroup& group, const UnitMap& map,
                   Index width);

/// The reverse: of `width` units, map[u] becomes unit u, and the rest are dropped.
void gather_units(NamedTensors& tensors, const nn::PermutationGroup& group, const UnitMap& map,
                  Index width);

/// [units, size]: a row for each of the group's units, with its part of each producer in turn.
Tensor read_units(const NamedTensors& tensors, const nn::PermutationGroup& group);

/// The reverse: replaces the producers by ones with as many units as `units` has rows.
void write_units(NamedTensors& tensors, const nn::PermutationGroup& group, const Tensor& units);

}  // namespace fedengine::federated
