#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include <fedengine/datasets/table_encoding.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/tools/cli/model_file.hpp>
#include <fedengine/tools/cli/parse.hpp>

namespace fedengine::cli {
namespace {

using datasets::Feature;
using nlohmann::json;

json json_of(const Feature& feature) {
  if (!feature.categories.empty())
    return {{"name", feature.name}, {"categories", feature.categories}};
  return {{"name", feature.name},
          {"offset", feature.offset},
          {"scale", feature.scale},
          {"fill", feature.fill}};
}

Feature feature_in(const json& saved) {
  Feature feature{.name = saved.at("name")};
  if (saved.contains("categories")) {
    saved.at("categories").get_to(feature.categories);
  } else {
    feature.offset = saved.at("offset");
    feature.scale = saved.at("scale");
    feature.fill = saved.at("fill");
  }
  return feature;
}

// What `read` makes of the JSON under `key`.
template <class Read>
auto read_json(const std::filesystem::path& path, TensorFile& file, const char* key,
               const Read& read) try {
  return read(json::parse(file.metadata[key]));
} catch (const json::exception&) {
  throw_bad_file(path, fmt::format("the '{}' in its metadata is missing or damaged", key));
}

nn::Widths widths_in(TensorFile& file) {
  nn::Widths widths;
  std::istringstream list(file.metadata["widths"]);
  for (std::string item; std::getline(list, item, ',');) {
    const Index width = parse_whole("a width", item);
    // Memory is spent on these widths, so each needs an axis of its size to vouch for it.
    const auto has_axis = [&](const auto& named) {
      return std::ranges::count(named.second.shape(), width) > 0;
    };
    if (std::ranges::none_of(file.tensors, has_axis)) {
      throw InputError(fmt::format("its metadata has a width of {}, but no layer does", width));
    }
    widths.push_back(width);
  }
  return widths;
}

}  // namespace

TensorFile model_file(federated::Experiment& experiment) {
  const federated::Task& task = experiment.federation().task();
  TensorFile file{experiment.weights(),
                  {{"format", "pt"},
                   {"model", task.architecture.name},
                   {"widths", fmt::to_string(fmt::join(experiment.model().widths, ","))},
                   {"sample_shape", task.data.sample_shape.str()},
                   {"classes", fmt::to_string(task.data.classes)},
                   {"scaling", json{task.data.scaling.scale, task.data.scaling.shift}.dump()}}};
  if (task.data.inputs.dtype() == DType::float32) file.metadata["inputs"] = "float32";
  if (!task.data.class_names.empty()) {
    file.metadata["class_names"] =
        json(task.data.class_names).dump(-1, ' ', false, json::error_handler_t::replace);
  }
  if (const datasets::TableEncoding* table = task.data.table.get()) {
    json features = json::array();
    for (const Feature& feature : table->features) features.push_back(json_of(feature));
    file.metadata["table"] = json{{"features", features}, {"label", json_of(table->label)}}.dump();
  }
  if (const datasets::Text* text = task.data.text.get()) {
    file.metadata["tokenizer"] = name_of(text->tokenizer);
    file.metadata["vocabulary"] = nlohmann::json(text->vocabulary).dump();
    if (text->next_token) file.metadata["next_token"] = "true";
  }
  return file;
}

SavedModel describe_model(const std::filesystem::path& path) {
  TensorFile file = load_safetensors(path);
  datasets::Dataset like;
  const auto whole_numbers = [](const json& saved) { return saved.get<std::vector<Index>>(); };
  for (const Index size : read_json(path, file, "sample_shape", whole_numbers))
    like.sample_shape.push_back(size);
  like.classes = read_json(path, file, "classes", [](const json& saved) -> Index { return saved; });
  like.scaling = read_json(path, file, "scaling", [](const json& saved) {
    return datasets::Scaling{saved.at(0), saved.at(1)};
  });
  if (file.metadata["inputs"] == "float32") like.inputs = Tensor::zeros({1, 1});  // For its type.
  if (file.metadata.contains("class_names")) {
    read_json(path, file, "class_names",
              [&](const json& saved) { saved.get_to(like.class_names); });
  }
  if (const auto vocabulary = load_vocabulary(path)) {
    like.text = std::make_shared<datasets::Text>(
        datasets::Text{.vocabulary = vocabulary->tokens(),
                       .next_token = file.metadata.contains("next_token"),
                       .tokenizer = vocabulary->tokenizer()});
  }
  like.table = load_table_encoding(path);

  const bool fits_table =
      like.table == nullptr ||
      like.sample_shape == Shape{like.table->width() + (like.table->regression() ? 1 : 0)};
  if (!fits_table || like.classes < 1 ||
      (!like.class_names.empty() && std::ssize(like.class_names) != like.classes)) {
    throw_bad_file(path, "the parts of its metadata contradict each other");
  }
  return {file.metadata["model"], like};
}

NamedTensors load_weights(const std::filesystem::path& path, nn::Architecture& architecture) {
  TensorFile file = load_safetensors(path);
  try {
    if (file.metadata["model"] == architecture.name) {
      const nn::Widths widths = widths_in(file);
      if (widths.size() == architecture.widths.size()) architecture.widths = widths;
    }
    const Tensor flat =
        federated::initial_model(architecture, architecture.widths).layout.pack(file.tensors);
    if (!std::ranges::all_of(flat.to_vector(), [](float w) { return std::isfinite(w); })) {
      throw InputError("some weights are NaN or infinite");
    }
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} does not fit the model '{}': {}", path.string(),
                                 architecture.name, error.what()));
  }
  return std::move(file.tensors);
}

std::shared_ptr<const datasets::Vocabulary> load_vocabulary(const std::filesystem::path& path) {
  TensorFile file = load_safetensors(path);
  if (!file.metadata.contains("vocabulary")) return nullptr;
  try {
    return std::make_shared<datasets::Vocabulary>(
        datasets::tokenizer_named(file.metadata["tokenizer"]),
        nlohmann::json::parse(file.metadata["vocabulary"]).get<std::vector<std::string>>());
  } catch (const nlohmann::json::exception&) {
    throw_bad_file(path, "the vocabulary in its metadata is not a JSON list of strings");
  } catch (const InputError& error) {
    throw_bad_file(path, error.what());
  }
}

std::shared_ptr<const datasets::TableEncoding> load_table_encoding(
    const std::filesystem::path& path) {
  TensorFile file = load_safetensors(path);
  if (!file.metadata.contains("table")) return nullptr;
  return read_json(path, file, "table", [&](const json& saved) {
    auto table = std::make_shared<datasets::TableEncoding>();
    for (const json& feature : saved.at("features")) table->features.push_back(feature_in(feature));
    if (table->features.empty()) throw_bad_file(path, "the table in its metadata has no features");
    table->label = feature_in(saved.at("label"));
    return table;
  });
}

std::optional<std::string> check_vocabulary(const std::filesystem::path& path,
                                            const datasets::Dataset& data) {
  if (data.text == nullptr) return {};
  const auto saved = load_vocabulary(path);
  if (saved == nullptr) {
    return fmt::format("{} has no vocabulary, so its embedding is taken to be for that of {}",
                       path.string(), data.name);
  }
  if (saved->tokenizer() != data.text->tokenizer || saved->tokens() != data.text->vocabulary) {
    throw_bad_file(path, fmt::format("its vocabulary is not that of {}", data.name));
  }
  return {};
}

}  // namespace fedengine::cli
