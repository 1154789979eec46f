#pragma once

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

  const char* period() const { return central ? "epoch" : "round"; }
  /// Its identity in a few words, such as "moon, lr 0.1".
  std::string label() const;
};

/// A row a run: its identity, last and best accuracy, training time and bytes sent.
Table summary_table(const std::vector<RunResult>& runs);

}  // namespace fedengine::report
