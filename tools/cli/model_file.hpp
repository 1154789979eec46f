#pragma once

#include <filesystem>

#include <fedengine/engine/safetensors.hpp>
#include <fedengine/federated/experiment.hpp>

namespace fedengine::cli {

/// The experiment's global model, with metadata that describes the model and not the run.
TensorFile model_file(federated::Experiment& experiment);

/// Starting weights for `architecture`, which takes the file's widths if FedMA grew them. Throws an
/// InputError that names the file if they do not fit.
NamedTensors load_weights(const std::filesystem::path& path, nn::Architecture& architecture);

}  // namespace fedengine::cli
