#pragma once

#include <filesystem>

#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

/// Whether its name ends in .csv, .tsv or .tab, with or without .gz.
bool is_table(const std::filesystem::path& path);

/// A user's table, with a sample in each row, already scaled. docs/tables.md has the rules.
Dataset read_table(const std::filesystem::path& path, const LoadOptions& options);

/// The inputs of every row, for the model of `like`. Other columns are not read.
Dataset read_table_inputs(const std::filesystem::path& path, const Dataset& like);

}  // namespace fedengine::datasets
