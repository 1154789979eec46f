#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>

#include <fedengine/datasets/text.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/federated/api/layer_file.hpp>

namespace fedengine::federated {
namespace {

using datasets::lower_case;

Index line_of(const toml::node& node) { return node.source().begin.line; }

// A name as it can stand in a message of one line.
std::string printable(std::string_view name) {
  std::string text(name.substr(0, 60));
  std::ranges::replace_if(text, [](unsigned char byte) { return std::iscntrl(byte) != 0; }, '?');
  return text;
}

// A layer is a table with a type, or just a type.
void add_layer(nn::LayerList& list, const toml::node& node) {
  const auto fail = [&](const toml::node& where, std::string_view cause) {
    throw InputError(list.place(list.layers.size(), line_of(where)).append(cause));
  };
  nn::LayerSpec layer{printable(node.value_or(std::string_view())), {}, line_of(node)};
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) {
      const std::string name = printable(key.str());
      if (lower_case(name) == "type" && layer.type.empty()) {
        layer.type = printable(value.value_or(std::string_view()));
      } else if (value.is_boolean()) {
        layer.settings.push_back({name, value.value_or(false) ? 1.0 : 0.0, line_of(value)});
      } else if (const auto number = value.value<double>()) {
        layer.settings.push_back({name, *number, line_of(value)});
      } else {
        fail(value, fmt::format("'{}' must be one number, true or false, without quotes; only "
                                "'type' is text",
                                name));
      }
    }
  }
  if (layer.type.empty()) fail(node, R"(it needs a type, as in {type = "dense", units = 64})");
  list.layers.push_back(std::move(layer));
}

std::string read_layers(const std::filesystem::path& path) {
  std::error_code failure;
  const std::uintmax_t bytes = file_size(path, failure);
  if (failure) throw_bad_file(path, failure.message());
  if (bytes > max_layer_file_bytes)
    throw_bad_file(path, fmt::format("it is past the limit of {} MiB", max_layer_file_bytes >> 20));
  return read_file(path);
}

}  // namespace

void check_toml_depth(const std::filesystem::path& source, std::string_view text) {
  constexpr Index max_points = 4096;
  if (std::ranges::count(text, '.') <= max_points) return;
  throw_bad_file(source, fmt::format("it has more than the limit of {} points", max_points));
}

nn::LayerList parse_layers(const std::string& text, const std::string& source) try {
  check_toml_depth(source, text);
  nn::LayerList list{source};
  const toml::table table = toml::parse(text);
  for (const auto& [key, node] : table) {
    if (lower_case(printable(key.str())) != "layers" || !node.is_array() || !list.layers.empty()) {
      throw InputError(fmt::format(
          "{}, line {}: got {}, but a model is one list, written layers = [...] or [[layers]]",
          source, key.source().begin.line, excerpt(key.str())));
    }
    for (const toml::node& layer : *node.as_array()) add_layer(list, layer);
  }
  return list;
} catch (const toml::parse_error& error) {
  throw InputError(
      fmt::format("{}, line {}: {}", source, error.source().begin.line, error.description()));
}

bool is_layer_file(const std::string& model) { return lower_case(model).ends_with(".toml"); }

nn::Architecture make_model(const std::string& model, const Shape& sample, Index classes,
                            const nn::ModelOptions& options) {
  const bool is_file = is_layer_file(model);
  if (!is_file && !model.starts_with('[')) {
    return nn::make_architecture(model, sample, classes, options);
  }
  const nn::LayerList list = is_file ? parse_layers(read_layers(model), model)
                                     : parse_layers("layers = " + model, "the saved model");
  return nn::make_architecture(list, sample, classes, options);
}

}  // namespace fedengine::federated
