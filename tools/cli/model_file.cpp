#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/tools/cli/model_file.hpp>
#include <fedengine/tools/cli/parse.hpp>

namespace fedengine::cli {
namespace {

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
                   {"classes", fmt::to_string(task.data.classes)}}};
  if (const datasets::Text* text = task.data.text.get()) {
    file.metadata["tokenizer"] = name_of(text->tokenizer);
    file.metadata["vocabulary"] = nlohmann::json(text->vocabulary).dump();
  }
  return file;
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
