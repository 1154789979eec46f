#include <fedengine/datasets/text_file.hpp>
#include <fedengine/tools/cli/layer_file.hpp>

namespace fedengine::cli {

nn::Architecture make_model(const std::string& model, const Shape& sample, Index classes,
                            const nn::ModelOptions& options) {
  if (!is_layer_file(model)) return federated::make_model(model, sample, classes, options);
  const std::string text = datasets::read_text(model, federated::max_layer_file_bytes);
  return nn::make_architecture(federated::parse_layers(text, model), sample, classes, options);
}

}  // namespace fedengine::cli
