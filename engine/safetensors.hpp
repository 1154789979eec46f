#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

struct TensorFile {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

/// Writes the tensors in row-major order, whatever their layout in memory. Equal contents give
/// equal bytes. The file appears whole or not at all.
void save_safetensors(const std::filesystem::path& path, const TensorFile& file);

/// Reads tensors onto the host. Floats of other widths become float32. Throws InputError, naming
/// the file and the cause, if it is missing or damaged.
TensorFile load_safetensors(const std::filesystem::path& path);

}  // namespace fedengine
