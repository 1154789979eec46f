#pragma once

#include <fedengine/optim/recipe.hpp>

namespace fedengine::optim {

/// Makes an optimiser of the caller's own known by its name, so that a Recipe can ask for it and
/// clients can train with it. Any thread may call it. Throws InputError if the name is taken.
///
///     add_optimizer({"signum", 0.001, {"momentum"}, make_signum});
///     settings.optimizer = {.name = "signum", .momentum = 0.9F};
void add_optimizer(OptimizerEntry entry);

}  // namespace fedengine::optim
