#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <fedengine/engine/shape.hpp>

// PNG and JPEG files, whatever their names say. Each function throws an InputError that names the
// file if it is damaged or too large.
namespace fedengine::datasets {

struct ImageSize {
  Index height = 0;
  Index width = 0;

  Index pixels() const { return height * width; }
  auto operator<=>(const ImageSize&) const = default;
};

/// The size that it has once it is upright, from its header.
ImageSize image_size(const std::filesystem::path& path);

/// Its pixels, upright, over white and stretched to `size`: [height, width] bytes if all are grey,
/// and otherwise [height, width, 3].
std::vector<std::uint8_t> read_image(const std::filesystem::path& path, ImageSize size);

}  // namespace fedengine::datasets
