#pragma once

#include <span>
#include <vector>

#include <fedengine/federated/matching/surgery.hpp>

// Weight matching (Ainsworth et al., 2023): reordering units, at fixed width, to make a model Y as
// like a reference R as possible. With the other groups held still, the best order for one is the
// assignment with the largest total of
//
//     C[i, j] = the sum over the group's tensors of <unit i's slice of Y, unit j's slice of R>
//
// The models are finite, on the host, and alike in names and shapes. They may be parts of a whole
// one: the tensors that they lack are left out.
namespace fedengine::federated {

/// For each of several groups, where its units went.
using UnitMaps = std::vector<UnitMap>;

/// Reorders `model` until no one group's order can raise <R, Y>, which never falls. Units stay
/// within their parts, and `random` orders the visits to the groups.
UnitMaps align(NamedTensors& model, const NamedTensors& reference,
               std::span<const nn::PermutationGroup> groups, Random random);

/// Aligns each model to the first and then, in up to five sweeps, to the mean of the others.
/// Returns each one's maps.
std::vector<UnitMaps> align_all(std::span<NamedTensors> models,
                                std::span<const nn::PermutationGroup> groups, Random random);

}  // namespace fedengine::federated
