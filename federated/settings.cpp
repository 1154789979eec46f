#include <fmt/format.h>

#include <cmath>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>
#include <fedengine/federated/algorithm.hpp>
#include <fedengine/federated/settings.hpp>
#include <fedengine/optim/schedule.hpp>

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

void check_optimizer(const optim::Recipe& recipe) {
  optim::find_optimizer(recipe.name);
  constexpr double nearly_one = 0.999999;
  check_range("momentum", recipe.momentum, 0, 1);
  check_range("weight-decay", recipe.weight_decay, 0, huge);
  check_range("clip", recipe.clip, 0, huge);
  check_range("beta1", recipe.beta1, 0, nearly_one);
  check_range("beta2", recipe.beta2, 0, nearly_one);
  check_range("rmsprop-alpha", recipe.alpha, 0, nearly_one);
  if (recipe.epsilon != 0) check_range("optimizer-epsilon", recipe.epsilon, 1e-30, huge);
}

}  // namespace

double Settings::rate(Index round) const {
  const double first = lr ? *lr : optim::find_optimizer(optimizer.name).lr;
  if (schedule == Schedule::cosine) {
    return first * optim::cosine_schedule(round - 1, std::max<Index>(rounds, 1));
  }
  return first *
         optim::step_schedule(round - 1, lr_decay, schedule == Schedule::step ? lr_period : 1);
}

void validate(const Settings& settings) {
  find_algorithm(settings.algorithm);
  check_algorithm_options(settings.algorithm_options);
  check_range("rounds", settings.rounds, 0, huge);
  check_range("clients-per-round", settings.clients_per_round, 0, huge);
  check_range("eval-every", settings.eval_every, 1, huge);
  check_range("server-lr", settings.server_lr.value_or(0), 0, huge);
  check_range("client-dropout", settings.client_dropout, 0, 1);
  check_range("stragglers", settings.stragglers, 0, 1);
  check_range("tolerate", settings.tolerate, 0, 0.5);
  check_range("krum-keep", settings.krum_keep, 1, huge);
  check_range("faulty", settings.faulty, 0, 1);
  check_range("fault-scale", settings.fault_scale, 0, 1e6);
  if (settings.dp_clip != 0) check_range("dp-clip", settings.dp_clip, 1e-6, 1e4);
  if (settings.dp_noise != 0) check_range("dp-noise", settings.dp_noise, 1e-6, 1e4);
  check_range("dp-delta", settings.dp_delta, 1e-30, 0.5);
  check_range("steps", settings.steps, 0, huge);
  check_range("epochs", settings.epochs, 1, 1e6);
  check_range("batch-size", settings.batch_size, 0, huge);
  check_range("lr", settings.lr.value_or(0), 0, huge);
  check_range("lr-decay", settings.lr_decay, 0, 1);
  check_range("lr-period", settings.lr_period, 1, huge);
  check_range("pretrain-epochs", settings.pretrain_epochs, 0, 1e6);
  check_range("pretrain-lr", settings.pretrain_lr, 0, huge);
  check_optimizer(settings.optimizer);
  check_range("threads", settings.threads, 0, max_threads);
  check_range("cohort-width", settings.cohort_width, 0, huge);
  check_range("state-memory", settings.state_memory.value_or(0), 0, huge);
}

std::vector<std::string> unread_settings(const Settings& settings) {
  std::vector<std::string> notices;
  const optim::Recipe& given = settings.optimizer;
  const optim::Recipe usual;
  const auto note = [&](bool changed, const char* field, const char* option) {
    if (!changed || given.reads(field)) return;
    notices.push_back(fmt::format("{} has no {}, so that is ignored", given.name, option));
  };
  note(given.momentum != usual.momentum, "momentum", "momentum");
  note(given.nesterov, "nesterov", "nesterov");
  note(given.beta1 != usual.beta1, "beta1", "beta1");
  note(given.beta2 != usual.beta2, "beta2", "beta2");
  note(given.alpha != usual.alpha, "alpha", "rmsprop-alpha");
  note(given.epsilon != usual.epsilon, "epsilon", "optimizer-epsilon");

  const Settings plain;
  const auto unread = [&](bool when, const char* option, const char* reason) {
    if (when) notices.push_back(fmt::format("{} has no effect {}", option, reason));
  };
  const Schedule schedule = settings.schedule;
  const Aggregation rule = settings.aggregate;
  unread(given.nesterov && given.momentum == 0, "nesterov", "without momentum");
  unread(schedule == Schedule::cosine && settings.lr_decay != 1, "lr-decay",
         "on the cosine schedule");
  unread(schedule == Schedule::step && settings.lr_decay == 1, "the step schedule",
         "unless lr-decay is below 1");
  unread(schedule != Schedule::step && settings.lr_period != plain.lr_period, "lr-period",
         "without the step schedule");
  unread(settings.steps > 0 && settings.epochs != 1, "epochs", "beside steps");
  unread(settings.stragglers > 0 && settings.steps == 1, "stragglers", "on a single step");
  unread(settings.server_lr && find_algorithm(settings.algorithm).server_lr == 0, "server-lr",
         "on an algorithm without a server step; fedavgm has one");
  unread(settings.tolerate != plain.tolerate && rule != Aggregation::trimmed_mean &&
             rule != Aggregation::krum,
         "tolerate", "without trimmed-mean or krum");
  unread(settings.krum_keep != 1 && rule != Aggregation::krum, "krum-keep", "without krum");
  unread(settings.faulty == 0 && (settings.fault != plain.fault || settings.fault_scale != 1),
         "the kind of fault", "unless faulty is above 0");
  unread(settings.fault == Fault::label_flip && settings.fault_scale != 1, "fault-scale",
         "on label-flip");
  unread(
      settings.weighting != plain.weighting && (rule != Aggregation::mean || settings.is_private()),
      "weighting", "under a robust rule or privacy, where clients always count equally");
  unread(settings.dp_delta != plain.dp_delta && !settings.is_private(), "dp-delta",
         "without dp-clip");
  if (settings.is_private() && settings.dp_noise == 0)
    notices.emplace_back("without dp-noise there is no privacy: epsilon is infinite");
  return notices;
}

}  // namespace fedengine::federated
