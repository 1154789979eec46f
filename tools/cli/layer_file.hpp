#pragma once

#include <string>

#include <fedengine/nn/models.hpp>

namespace fedengine::cli {

/// Whether --model names a TOML file of layers.
bool is_layer_file(const std::string& model);

/// The architecture that `model` stands for: a built-in one's name, a TOML file of layers, or the
/// name that such a file's architecture has, which a saved model records. Throws InputError, with
/// the file, the line and the layer, if it is damaged or does not fit.
nn::Architecture make_model(const std::string& model, const Shape& sample, Index classes,
                            const nn::ModelOptions& options);

}  // namespace fedengine::cli
