#pragma once

#include <string>
#include <vector>

#include <fedengine/nn/models.hpp>

namespace fedengine::nn {

/// One layer as its author wrote it: {"conv", {{"filters", 32}, {"kernel", 5}}}.
struct LayerSpec {
  struct Setting {
    std::string name;
    double value = 0;  ///< A flag is 0 or 1.
    Index line = 0;
  };

  std::string type;  ///< Letter case, dashes and underscores do not matter.
  std::vector<Setting> settings;
  Index line = 0;
};

/// A model as layers one after another. The last is a dense layer with a unit for each class.
struct LayerList {
  std::string source;  ///< The file, for messages.
  std::vector<LayerSpec> layers;

  /// "SOURCE, line 4: layer 2: ", which starts a message. `layer` counts from 0.
  std::string place(std::size_t layer, Index line) const;
};

/// The model, whose input sizes follow from `sample`. Its name is the list as a TOML array on one
/// line, so that whatever records the name can rebuild it. Nothing is allocated until it is built.
/// Throws an InputError that names the source, the line and the layer if one does not fit.
Architecture make_architecture(const LayerList& list, const Shape& sample, Index classes,
                               const ModelOptions& options = {});

}  // namespace fedengine::nn
