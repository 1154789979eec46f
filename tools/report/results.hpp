#pragma once

#include <optional>
#include <string>
#include <vector>

#include <fedengine/federated/metrics.hpp>
#include <fedengine/tools/report/table.hpp>

namespace fedengine::report {

struct Setting {
  std::string name;
  std::string value;
};

/// What is known of one run.
struct RunResult {
  /// The settings that tell it from the others. Runs in one report have the same names here.
  std::vector<Setting> identity;
  std::vector<federated::RoundMetrics> rounds;
  std::string stopped;   ///< "diverged", "failed" or "interrupted", or empty if it ran to its end.
  std::string cause;     ///< Why it stopped, if there is more to say.
  bool central = false;  ///< Its rounds are epochs, and nothing is sent.
  double target = 0;     ///< The accuracy to reach, or 0 for the most that all the runs do.
  std::vector<std::string> notes;  ///< Sentences that say which model was scored on which data.

  const char* period() const { return central ? "epoch" : "round"; }
  using Measure = std::optional<double> federated::RoundMetrics::*;
  /// Of the rounds that have the measure.
  std::optional<double> last(Measure measure) const;
  const federated::RoundMetrics* best(Measure measure) const;

  /// Its identity in a few words, such as "moon, lr 0.1".
  std::string label() const;
};

bool any_has(const std::vector<RunResult>& runs, RunResult::Measure measure);

/// A row a run: its identity, last and best accuracy, training time and bytes sent.
Table summary_table(const std::vector<RunResult>& runs);

/// A row for each set of runs that differ only in their seed: the mean and deviation of its
/// accuracies if there are several, what it took to reach the target, and the spread across
/// clients. It has no rows if there is nothing to say.
Table analysis_table(const std::vector<RunResult>& runs);

/// The runs' notes, each once.
std::vector<std::string> notes_of(const std::vector<RunResult>& runs);

}  // namespace fedengine::report
