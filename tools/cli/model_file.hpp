#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include <fedengine/federated/api/run.hpp>

namespace fedengine::cli {

using federated::model_file;

/// What a model's file says beside its weights.
struct SavedModel {
  std::string name;
  datasets::Dataset like;  ///< Its data without any samples, for datasets::load_inputs().
};
/// Throws an InputError that names the file if that is missing or damaged.
SavedModel describe_model(const std::filesystem::path& path);

/// Starting weights for `architecture`, which takes the file's widths if FedMA grew them. Throws an
/// InputError that names the file if they do not fit.
NamedTensors load_weights(const std::filesystem::path& path, nn::Architecture& architecture);

/// The vocabulary that a text model was saved with, or null. Throws an InputError that names the
/// file if it is damaged.
std::shared_ptr<const datasets::Vocabulary> load_vocabulary(const std::filesystem::path& path);

/// Likewise for the encoding of a table.
std::shared_ptr<const datasets::TableEncoding> load_table_encoding(
    const std::filesystem::path& path);

/// Throws InputError if the model in this file knows other tokens than those of `data`. Returns a
/// notice if the file does not say.
std::optional<std::string> check_vocabulary(const std::filesystem::path& path,
                                            const datasets::Dataset& data);

}  // namespace fedengine::cli
