#pragma once

#include <filesystem>

#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

/// Whether this is a file of prose, and not of a table or of binary data, or a folder with an
/// input.txt.
bool is_plain_text(const std::filesystem::path& path);

/// Cuts a text into windows of 80 characters, each labelled with the character after it. The last
/// tenth of them are the test set. The result has no name yet.
Dataset read_plain_text(const std::filesystem::path& path, const LoadOptions& options);

/// From the user's cache, after fetching it if need be.
Dataset load_shakespeare(const LoadOptions& options);

}  // namespace fedengine::datasets
