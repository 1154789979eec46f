#pragma once

#include <concepts>
#include <utility>

#include <fedengine/optim/recipe.hpp>

namespace fedengine::optim {

/// Makes an optimiser of the caller's own known by its name, so that a Recipe can ask for it and
/// clients can train with it. Any thread may call it. Throws InputError if the name is taken.
void add_optimizer(OptimizerEntry entry);

/// The same for a class that is made from (Parameters&, const Recipe&, float lr):
///
///     add_optimizer<Signum>("signum", 0.001, {"momentum"});
///     settings.optimizer = {.name = "signum", .momentum = 0.9F};
template <std::derived_from<Optimizer> Kind>
void add_optimizer(std::string name, double usual_lr, std::vector<std::string> reads = {}) {
  const auto make = [](Parameters& parameters, const Recipe& recipe,
                       float lr) -> std::unique_ptr<Optimizer> {
    return std::make_unique<Kind>(parameters, recipe, lr);
  };
  add_optimizer({std::move(name), usual_lr, std::move(reads), make});
}

}  // namespace fedengine::optim
