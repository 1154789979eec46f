#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include <fedengine/federated/experiment.hpp>
#include <fedengine/tools/cli/plan.hpp>
#include <fedengine/tools/cli/same_settings.hpp>

namespace fedengine::cli {

/// The latest two checkpoints in a run's folder, and when to write the next.
class Checkpoints {
 public:
  /// `plan` has one run, and its folder.
  Checkpoints(Plan plan, federated::Experiment& experiment);

  /// Takes the experiment to the latest checkpoint that is sound, if there is any, and returns what
  /// the user should know of that. Throws InputError if none is sound, or if the settings or the
  /// data have changed. It writes nothing.
  std::string restore();

  bool wanted() const { return plan_.runs.front().checkpoint_every != Config::never; }
  /// Whether the round that has just ended should be saved.
  bool due();
  /// The time that `first` takes counts as part of the cost.
  void save(const std::function<void()>& first);

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  const SettingTexts& fingerprints();
  void check(const TensorFile& saved);

  Plan plan_;
  federated::Experiment& experiment_;
  Layout first_layout_;
  SettingTexts fingerprints_;
  bool latest_is_damaged_ = false;
  Clock::time_point start_ = Clock::now();
  Seconds spent_{};
  // What the next save should take, and for how many numbers that was reckoned.
  Seconds cost_{0.01};
  Index numbers_ = 0;
};

}  // namespace fedengine::cli
