#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/engine/safetensors.hpp>
#include <fedengine/nn/network.hpp>

// What model.safetensors says beside the weights. A text's "tokenizer" is left to the callers that
// read text, so that the others link no Unicode library.
namespace fedengine::federated {

using Metadata = std::map<std::string, std::string>;

/// Of the model called `name`, at these widths, for data like this.
Metadata metadata_of(const std::string& name, const nn::Widths& widths,
                     const datasets::Dataset& like);

/// Each call throws an InputError that names the file if what it needs is missing or damaged.
class ModelFile {
 public:
  explicit ModelFile(const std::filesystem::path& path)
      : path_(path), file_(load_safetensors(path)) {}

  const std::filesystem::path& path() const { return path_; }
  const Metadata& metadata() const { return file_.metadata; }

  /// For make_model().
  std::string name() const;
  /// The model's data, without any samples.
  datasets::Dataset like() const;
  /// A text model's tokens.
  std::optional<std::vector<std::string>> vocabulary() const;
  /// Null unless the model reads a table.
  std::shared_ptr<const datasets::TableEncoding> table() const;
  /// The outputs of a projection head that the model has and `plain` lacks, or 0.
  Index projection(const nn::Architecture& plain) const;

  /// The weights, if they fit `architecture`, which takes the file's widths if FedMA grew them.
  NamedTensors weights_for(nn::Architecture& architecture) const;

 private:
  std::filesystem::path path_;
  TensorFile file_;
};

}  // namespace fedengine::federated
