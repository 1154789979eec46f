#pragma once

#include <fedengine/federated/api/layer_file.hpp>

namespace fedengine::cli {

using federated::is_layer_file;

/// As federated::make_model(), but a file may be in any encoding that an editor saves text in.
nn::Architecture make_model(const std::string& model, const Shape& sample, Index classes,
                            const nn::ModelOptions& options);

}  // namespace fedengine::cli
