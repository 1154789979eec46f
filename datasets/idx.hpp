#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include <fedengine/datasets/dataset.hpp>

namespace fedengine::datasets {

/// A data set in IDX, the format of MNIST, is these four files, each plain or gzipped.
inline constexpr std::array<std::string_view, 4> idx_names{
    "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte"};

/// The file in `folder` for each of idx_names, or an empty path. A name may have a prefix, dots or
/// underscores for dashes, and "test" for "t10k".
std::array<std::filesystem::path, 4> find_idx_files(const std::filesystem::path& folder);

/// Whether the folder has any of them.
bool is_idx_folder(const std::filesystem::path& folder);

/// Reads images of bytes, [samples, height, width] or [samples, height, width, channels], or rows
/// [samples, features], and labels [samples]. The result has no name or scaling yet.
Dataset read_idx_folder(const std::filesystem::path& folder);

/// Whether a file starts as one of IDX does.
bool is_idx_file(const std::filesystem::path& path);
/// One file's images, without labels.
Dataset read_idx_images(const std::filesystem::path& path);

}  // namespace fedengine::datasets
