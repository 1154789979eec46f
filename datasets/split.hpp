#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/datasets/partition.hpp>
#include <fedengine/engine/random.hpp>

namespace fedengine::datasets {

/// The forms that a partition's spec takes: "iid", "dirichlet:ALPHA", "file:PATH" and so on.
std::vector<std::string> partition_specs();

/// Throws the InputError that split() would for a spec that is wrong whatever the data.
void check_partition_spec(std::string_view spec);

/// The NAME of "column:NAME", which LoadOptions::client_column must be for such a split. It is
/// empty for any other.
std::string client_column(std::string_view spec);

struct SplitOptions {
  Index min_size = 1;  ///< The fewest samples that a client may have, before any are held out.
  /// The share of its samples that each client keeps for testing. Together they are then the test
  /// set.
  double holdout = 0;
};

/// Divides the samples among `clients` clients. Zero clients means the default: 10, or all that a
/// split file or the data itself names.
Partition split(const Dataset& data, std::string_view spec, Index clients, Random random,
                const SplitOptions& options = {});

/// The client of each test sample, or -1. Unless clients have their own, each class is dealt out as
/// its training samples are, so that a client is tested on its own mix of labels.
std::vector<std::int32_t> test_owners(const Dataset& data, const Partition& partition);

}  // namespace fedengine::datasets
