#include <algorithm>
#include <deque>
#include <mutex>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>
#include <fedengine/optim/adagrad.hpp>
#include <fedengine/optim/adam.hpp>
#include <fedengine/optim/nbn.hpp>
#include <fedengine/optim/recipe.hpp>
#include <fedengine/optim/registry.hpp>
#include <fedengine/optim/rmsprop.hpp>
#include <fedengine/optim/sgd.hpp>

namespace fedengine::optim {
namespace {

template <class Kind, class Options>
std::unique_ptr<Optimizer> make(Parameters& parameters, const Recipe& recipe, float lr) {
  Options options{.lr = lr, .weight_decay = recipe.weight_decay, .clip = recipe.clip};
  if constexpr (requires { options.momentum; }) options.momentum = recipe.momentum;
  if constexpr (requires { options.nesterov; }) options.nesterov = recipe.nesterov;
  if constexpr (requires { options.beta1; }) options.beta1 = recipe.beta1;
  if constexpr (requires { options.beta2; }) options.beta2 = recipe.beta2;
  if constexpr (requires { options.alpha; }) options.alpha = recipe.alpha;
  if constexpr (requires { options.epsilon; }) {
    if (recipe.epsilon != 0) options.epsilon = recipe.epsilon;
  }
  return std::make_unique<Kind>(parameters, options);
}

std::unique_ptr<Optimizer> refuse(Parameters& /*parameters*/, const Recipe& /*recipe*/,
                                  float /*lr*/) {
  refuse_nbn_on_clients();
}

// The built-in optimisers, and then those that were added. An entry never moves.
struct Registry {
  Registry() : entries(optimizers().begin(), optimizers().end()) {
    // It is no Optimizer, so it is not in the table. Central training knows what to do with it.
    entries.push_back({nbn_name, 0, {}, refuse});
  }

  std::mutex mutex;
  std::deque<OptimizerEntry> entries;
};

Registry& registry() {
  static Registry all;
  return all;
}

}  // namespace

const std::vector<OptimizerEntry>& optimizers() {
  static const std::vector<OptimizerEntry> table{
      {"sgd", 0.01, {"momentum", "nesterov"}, make<Sgd, SgdOptions>},
      {"adagrad", 0.01, {"epsilon"}, make<AdaGrad, AdaGradOptions>},
      {"rmsprop", 0.001, {"momentum", "alpha", "epsilon"}, make<RmsProp, RmsPropOptions>},
      {"adam", 0.001, {"beta1", "beta2", "epsilon"}, make<Adam, AdamOptions>},
      {"adamw", 0.001, {"beta1", "beta2", "epsilon"}, make<AdamW, AdamOptions>},
  };
  return table;
}

bool Recipe::reads(std::string_view setting) const {
  return std::ranges::count(find_optimizer(name).reads, setting) > 0;
}

const OptimizerEntry& find_optimizer(std::string_view name) {
  auto& [mutex, entries] = registry();
  const std::scoped_lock lock(mutex);
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &OptimizerEntry::name);
  return entries[find_name("optimizer", name, names)];
}

void add_optimizer(OptimizerEntry entry) {
  if (entry.name.empty() || entry.make == nullptr)
    throw InputError("add_optimizer: an optimiser needs a name, and a function that makes it");
  auto& [mutex, entries] = registry();
  const std::scoped_lock lock(mutex);
  if (std::ranges::count(entries, entry.name, &OptimizerEntry::name) > 0)
    throw InputError("add_optimizer: there is already one called '" + entry.name + "'");
  entries.push_back(std::move(entry));
}

}  // namespace fedengine::optim
