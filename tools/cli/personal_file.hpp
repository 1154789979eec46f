#pragma once

#include <filesystem>

#include <fedengine/federated/experiment.hpp>

namespace fedengine::cli {

/// Saves the personal tensors of each client that has taken part, if any has, as safetensors named
/// "CLIENT/fc2.weight". It holds one client's at a time.
void save_personal_file(const std::filesystem::path& path, federated::Experiment& experiment);

}  // namespace fedengine::cli
