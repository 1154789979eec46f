#include <fmt/format.h>

#include <cmath>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>
#include <fedengine/federated/algorithm.hpp>
#include <fedengine/federated/settings.hpp>

namespace fedengine::federated {
namespace {

constexpr double huge = 1e9;

template <class Number>
void check_range(std::string_view name, Number given, double low, double high) {
  const auto value = static_cast<double>(given);
  if (value >= low && value <= high) return;
  throw InputError(fmt::format("{} must be from {} to {}, not {}", name, low, high, given));
}

void check_algorithm_options(const AlgorithmOptions& given) {
  // Other algorithms' options are allowed, so that one set of settings can serve a comparison.
  std::vector<Option> options;
  std::vector<std::string> names;
  for (const AlgorithmEntry& algorithm : algorithms()) {
    for (const Option& option : algorithm.options) {
      options.push_back(option);
      names.push_back(option.name);
    }
  }
  for (const auto& [name, value] : given) {
    const Option& option = options[find_name("algorithm option", name, names)];
    check_range(name, value, option.low, option.high);
    if (option.kind != Option::Kind::real && value != std::floor(value)) {
      throw InputError(fmt::format("{} must be a whole number, not {}", name, value));
    }
  }
}

}  // namespace

void validate(const Settings& settings) {
  find_algorithm(settings.algorithm);
  check_algorithm_options(settings.algorithm_options);
  check_range("rounds", settings.rounds, 0, huge);
  check_range("clients-per-round", settings.clients_per_round, 0, huge);
  check_range("eval-every", settings.eval_every, 1, huge);
  check_range("epochs", settings.epochs, 1, 1e6);
  check_range("batch-size", settings.batch_size, 1, huge);
  check_range("lr", settings.lr, 0, huge);
  check_range("lr-decay", settings.lr_decay, 0, 1);
  check_range("momentum", settings.momentum, 0, 1);
  check_range("weight-decay", settings.weight_decay, 0, huge);
  check_range("clip", settings.clip, 0, huge);
  check_range("threads", settings.threads, 0, max_threads);
  check_range("cohort-width", settings.cohort_width, 0, huge);
}

}  // namespace fedengine::federated
