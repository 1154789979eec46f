#pragma once

#include <filesystem>

#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

bool is_leaf(const std::filesystem::path& path);

/// The JSON of LEAF (Caldas et al., 2018), whose users are the data's sources. `path` is one file,
/// a folder of them, or a folder with train/ and test/.
Dataset read_leaf(const std::filesystem::path& path, const LoadOptions& options);

/// Just the inputs, named USER:NUMBER: the test set's, if it has both.
Dataset read_leaf_inputs(const std::filesystem::path& path, const Dataset& like);

}  // namespace fedengine::datasets
