#pragma once

#include <filesystem>
#include <string>

#include <fedengine/engine/safetensors.hpp>
#include <fedengine/federated/experiment.hpp>
#include <fedengine/tools/cli/folder.hpp>
#include <fedengine/tools/cli/interrupt.hpp>
#include <fedengine/tools/cli/plan.hpp>
#include <fedengine/tools/report/page.hpp>

namespace fedengine::cli {

/// Sets how the run ended, and prints the cause if there is one.
void record_stop(report::RunResult& result, const std::string& stopped, const std::string& cause);

/// An experiment and the folder that records it. However the run ends, the folder keeps the
/// finished rounds' metrics, the model that was scored last, and a report.
class RecordedRun {
 public:
  /// Claims the folder of `plan`, which has one run. `result` is kept up to date, and changes only
  /// while interrupts are held.
  RecordedRun(Plan plan, federated::Experiment& experiment, report::RunResult& result);

  const std::filesystem::path& folder() const { return folder_; }

  /// Plays every round, with `title` on the status line. If a round fails, the result says so.
  void play(const std::string& title);
  /// Writes the model and the report, once. `stopped` and `cause` are the result's.
  void finish(const std::string& stopped = "", const std::string& cause = "");

 private:
  void save_clients() const;

  federated::Experiment& experiment_;
  report::RunResult& result_;
  Plan plan_;
  std::filesystem::path folder_;
  report::Page page_;
  MetricsFile metrics_;
  TensorFile scored_model_;
  bool finished_ = false;
  OnInterrupt on_interrupt_;
};

}  // namespace fedengine::cli
