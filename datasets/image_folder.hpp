#pragma once

#include <filesystem>

#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

bool is_image_folder(const std::filesystem::path& path);

/// A folder of PNG or JPEG images for each class, within `path` or within its train/ and test/.
Dataset read_image_folder(const std::filesystem::path& path, const LoadOptions& options);

/// Whether it is an image, or a folder with some.
bool has_images(const std::filesystem::path& path);

/// Those images, with the size and the channels of `like`'s.
Dataset read_image_inputs(const std::filesystem::path& path, const Dataset& like);

}  // namespace fedengine::datasets
