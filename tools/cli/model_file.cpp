#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/federated/api/model_file.hpp>
#include <fedengine/tools/cli/model_file.hpp>

namespace fedengine::cli {
namespace {

using federated::ModelFile;

std::shared_ptr<const datasets::Vocabulary> vocabulary_in(const ModelFile& file) {
  auto tokens = file.vocabulary();
  if (!tokens) return nullptr;
  federated::Metadata metadata = file.metadata();
  try {
    return std::make_shared<datasets::Vocabulary>(datasets::tokenizer_named(metadata["tokenizer"]),
                                                  std::move(*tokens));
  } catch (const InputError& error) {
    throw_bad_file(file.path(), error.what());
  }
}

}  // namespace

SavedModel describe_model(const std::filesystem::path& path) {
  const ModelFile file(path);
  datasets::Dataset like = file.like();
  if (like.text != nullptr) {
    datasets::Text text = *like.text;
    text.tokenizer = vocabulary_in(file)->tokenizer();
    like.text = std::make_shared<datasets::Text>(std::move(text));
  }
  return {file.name(), like};
}

NamedTensors load_weights(const std::filesystem::path& path, nn::Architecture& architecture) {
  return ModelFile(path).weights_for(architecture);
}

std::shared_ptr<const datasets::Vocabulary> load_vocabulary(const std::filesystem::path& path) {
  return vocabulary_in(ModelFile(path));
}

std::shared_ptr<const datasets::TableEncoding> load_table_encoding(
    const std::filesystem::path& path) {
  return ModelFile(path).table();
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
