#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/checkpoint.hpp>
#include <fedengine/tools/cli/checkpoints.hpp>
#include <fedengine/tools/cli/folder.hpp>

namespace fedengine::cli {

Checkpoints::Checkpoints(Plan plan, federated::Experiment& experiment)
    : plan_(std::move(plan)), experiment_(experiment), first_layout_(experiment.model().layout) {
  // Where there is room for the checkpoints, there should be for the state that they hold.
  if (!plan_.out.empty()) experiment.federation().client_state().spill_into(plan_.out);
}

const SettingTexts& Checkpoints::fingerprints() {
  if (fingerprints_.empty())
    fingerprints_ = federated::fingerprints(experiment_.federation(), first_layout_);
  return fingerprints_;
}

std::string Checkpoints::restore() {
  std::string damage;
  for (const std::string_view name : {checkpoint_name, backup_name}) {
    if (!exists(plan_.out / name)) continue;
    federated::OpenCheckpoint saved;
    try {
      saved = federated::open_checkpoint(plan_.out / name);
    } catch (const InputError& error) {
      damage += fmt::format("{}; ", error.what());
      latest_is_damaged_ = true;
      continue;
    }
    check(saved.contents);
    experiment_.restore(saved.contents.tensors, saved.clients);
    const Index round = experiment_.history().back().round;
    if (experiment_.done() && damage.empty())
      return fmt::format("{} is already finished", plan_.out.string());
    return fmt::format("{}{} {} after {} {}", damage, damage.empty() ? "Resuming" : "resuming",
                       plan_.out.string(), plan_.central() ? "epoch" : "round", round);
  }
  if (!damage.empty())
    throw InputError(damage + "without any checkpoint, --resume would start from the beginning");
  return "";
}

void Checkpoints::check(const TensorFile& saved) {
  check_same_settings(saved.metadata, plan_, plan_.out);
  for (const auto& [name, value] : fingerprints()) {
    const auto before = saved.metadata.find("checksum of " + name);
    if (before != saved.metadata.end() && before->second == value) continue;
    throw InputError(fmt::format("cannot resume: the {} {} changed since {} was saved", name,
                                 name.ends_with('s') ? "have" : "has", plan_.out.string()));
  }
  // The last round is scored, which cannot be done to one that is past.
  const char* const length = plan_.length_name();
  const auto rounds = saved.tensors.find("metrics/round");
  if (rounds == saved.tensors.end() || !saved.metadata.contains(length)) {
    throw InputError(
        fmt::format("cannot resume: the checkpoint in {} has no {}", plan_.out.string(), length));
  }
  const Index played = rounds->second.numel() - 1;
  const Index wanted = plan_.runs.front().settings.rounds;
  if (wanted <= played && saved.metadata.at(length) != fmt::to_string(wanted)) {
    throw InputError(fmt::format("cannot resume: {} is {}, but the run has already done {}", length,
                                 wanted, played));
  }
}

bool Checkpoints::due() {
  const Index every = plan_.runs.front().checkpoint_every;
  if (every > 0) return experiment_.history().back().round % every == 0;

  // Twice, to leave room for the one at the end.
  constexpr double share_of_time = 0.03;
  const auto affordable = [&] {
    return spent_ + 2 * cost_ <= share_of_time * (Clock::now() - start_);
  };
  if (!wanted() || !affordable()) return false;
  // The state grows as more clients take part.
  constexpr double numbers_a_second = 100e6;
  const Index numbers = experiment_.state_size();
  cost_ +=
      Seconds(static_cast<double>(numbers - std::exchange(numbers_, numbers)) / numbers_a_second);
  return affordable();
}

void Checkpoints::save(const std::function<void()>& first) {
  SettingTexts metadata = texts_of(plan_);
  for (const auto& [name, value] : fingerprints()) metadata["checksum of " + name] = value;

  const Clock::time_point start = Clock::now();
  first();
  federated::save_checkpoint(
      plan_.out / checkpoint_name, experiment_, metadata,
      latest_is_damaged_ ? std::filesystem::path() : plan_.out / backup_name);
  latest_is_damaged_ = false;
  numbers_ = experiment_.state_size();
  spent_ += cost_ = Clock::now() - start;
}

}  // namespace fedengine::cli
