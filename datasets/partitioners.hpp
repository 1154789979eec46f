#pragma once

#include <filesystem>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/datasets/partition.hpp>
#include <fedengine/engine/random.hpp>

namespace fedengine::datasets {

// The ways to split a data set. split.cpp gives each its spec. Zero clients means the default.

/// Shuffles the training set and deals it into parts whose sizes differ by one at most.
Partition split_iid(const Dataset& data, Index clients, Random random);

/// Divides each class among the clients in proportions drawn from Dirichlet(alpha): the smaller
/// alpha, the fewer clients hold it. A client left with nothing takes a sample from the largest.
Partition split_dirichlet(const Dataset& data, double alpha, Index clients, Random random);

/// The first `clients` clients of a CSV file with the columns sample, client and split.
Partition read_split_file(const Dataset& data, const std::filesystem::path& path, Index clients);

/// The number of clients for a split that makes up its own. Throws if some would have no sample.
Index population(const Dataset& data, Index clients);

/// `size` proportions that sum to 1, from the symmetric Dirichlet distribution, for any alpha > 0.
std::vector<double> draw_dirichlet(double alpha, Index size, Random& random);

}  // namespace fedengine::datasets
