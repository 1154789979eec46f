#pragma once

#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include <fedengine/federated/experiment.hpp>
#include <fedengine/tools/cli/options.hpp>
#include <fedengine/tools/report/results.hpp>

namespace fedengine::cli {

/// What a Host throws to abandon a command. It is no std::exception, so that nothing takes it for
/// the failure of one run among many.
struct Interrupted {};

/// A program that carries out run() or compare() inside itself, as Python does:
///
///     const Scoped<Host*> hosted(current_host(), &host);
///     run(plan);
///
/// Nothing is then printed, and a run whose plan has no `out` writes no folder.
class Host {
 public:
  /// How a run ended.
  struct Ending {
    const Config& config;  ///< With what was left to the data as it turned out.
    federated::Experiment& experiment;
    const report::RunResult& result;
    std::filesystem::path folder;  ///< Empty if it has none.
    std::exception_ptr failure;    ///< What stopped it, if anything did.
  };

  virtual ~Host() = default;

  /// A line that would have gone to standard error.
  virtual void notice(std::string_view line) = 0;
  /// Called, on any thread, wherever a status line would be drawn, and before each batch. It
  /// may throw Interrupted.
  virtual void poll() = 0;

  /// Its own data, if it has any, in place of the config's.
  virtual std::optional<datasets::Dataset> dataset(const datasets::LoadOptions& options) = 0;
  /// Its own algorithm, or null for the config's.
  virtual std::unique_ptr<federated::Algorithm> algorithm() = 0;

  /// After each round. False stops the run there, and --resume can go on with it.
  virtual bool goes_on(federated::Experiment& experiment) = 0;
  virtual void ended(const Ending& ending) = 0;
};

/// This thread's, or null in the command itself.
inline Host*& current_host() {
  thread_local Host* host = nullptr;
  return host;
}

}  // namespace fedengine::cli
