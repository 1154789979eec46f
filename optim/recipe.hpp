#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <fedengine/optim/optimizer.hpp>

// The optimisers by name.
namespace fedengine::optim {

/// The settings of any optimiser. Each reads those that it has.
struct Recipe {
  std::string name = "sgd";
  float momentum = 0;
  bool nesterov = false;
  float weight_decay = 0;
  float clip = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double alpha = 0.99;
  float epsilon = 0;  ///< 0 for the optimiser's own.

  /// Whether the named optimiser has this setting, such as "momentum".
  bool reads(std::string_view setting) const;
  bool operator==(const Recipe&) const = default;
};

struct OptimizerEntry {
  std::string name;
  double lr;  ///< A rate at which it usually works.
  /// Which it reads of "momentum", "nesterov", "beta1", "beta2", "alpha" and "epsilon".
  std::vector<std::string> reads;
  std::unique_ptr<Optimizer> (*make)(Parameters&, const Recipe&, float lr);
};

const std::vector<OptimizerEntry>& optimizers();

/// Throws InputError, with the nearest name, if there is no such optimiser.
const OptimizerEntry& find_optimizer(std::string_view name);

inline std::unique_ptr<Optimizer> make_optimizer(Parameters& parameters, const Recipe& recipe,
                                                 float lr) {
  return find_optimizer(recipe.name).make(parameters, recipe, lr);
}

}  // namespace fedengine::optim
