#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <fedengine/nn/layer_list.hpp>

namespace fedengine::federated {

inline constexpr std::size_t max_layer_file_bytes = 1 << 20;

/// Whether a model's name is that of a TOML file of layers.
bool is_layer_file(const std::string& model);

/// Throws InputError if parsing this TOML could overflow the stack. The parser limits how deep
/// values nest, but not keys such as a.b.c.
void check_toml_depth(const std::filesystem::path& source, std::string_view text);

/// The layers that TOML lists. `source` names it in messages.
nn::LayerList parse_layers(const std::string& text, const std::string& source);

/// The architecture that `model` stands for: a built-in one's name, a TOML file of layers, or the
/// name that such a file's architecture has, which a saved model records. Throws InputError, with
/// the file, the line and the layer, if it is damaged or does not fit.
nn::Architecture make_model(const std::string& model, const Shape& sample, Index classes,
                            const nn::ModelOptions& options = {});

}  // namespace fedengine::federated
