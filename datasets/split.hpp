#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/datasets/partition.hpp>
#include <fedengine/engine/random.hpp>

namespace fedengine::datasets {

/// The forms that a partition's spec takes: "iid", "dirichlet:ALPHA", "file:PATH".
std::vector<std::string> partition_specs();

/// Throws the InputError that split() would for a spec that is wrong whatever the data.
void check_partition_spec(std::string_view spec);

/// Divides the samples among `clients` clients, none left empty. Zero clients means the default:
/// 10, or all that a split file names.
Partition split(const Dataset& data, std::string_view spec, Index clients, Random random);

}  // namespace fedengine::datasets
