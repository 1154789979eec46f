#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fedengine/tools/cli/plan.hpp>

namespace fedengine::federated {
class Experiment;
}

// Each command returns its exit code, or throws InputError before it has changed anything.
namespace fedengine::cli {

class Setup;

int run(const Plan& asked);
int compare(const Plan& asked);

/// Shows how the one run's split falls, and saves it if the plan has an `out`.
int partition(const Plan& plan);

/// Prints what the model in the folder `run` makes of each sample at the path `input`.
int predict(const std::filesystem::path& run, const std::string& input, const Config& machine);

/// One report on the runs in `folders`. Without `out`, that of a single run or comparison is made
/// again in its own folder, and any other goes in a fresh one.
int report_on(const std::vector<std::filesystem::path>& folders,
              std::optional<std::filesystem::path> out);

struct BenchOptions {
  std::vector<std::string> workloads;  ///< None for all.
  double seconds = 3;                  ///< To time each for, in whole rounds.
  bool json = false;
};
/// `config` gives the algorithm and the machine, and each workload the rest.
int bench(const Config& config, const BenchOptions& options);
/// The experiment that it times, as another rank makes it from the config of rank 0's.
std::unique_ptr<federated::Experiment> bench_experiment(const std::string& workload,
                                                        const Config& config, Setup& setup);

/// Runs the op cases whose names contain `filter`.
int check(const Config& config, const std::string& filter);

}  // namespace fedengine::cli
