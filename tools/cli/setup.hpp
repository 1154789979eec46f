#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include <fedengine/federated/experiment.hpp>
#include <fedengine/tools/cli/options.hpp>

namespace fedengine::cli {

/// Turns configs into experiments. However many there are, it loads each data set once and says
/// each thing once.
class Setup {
 public:
  const datasets::Dataset& dataset(const Config& config);
  datasets::Partition partition(const Config& config);

  /// Throws InputError if a file is missing or damaged, or the options do not fit the data.
  std::unique_ptr<federated::Experiment> experiment(const Config& config);
  /// The same on data of the caller's own.
  std::unique_ptr<federated::Experiment> experiment(const Config& config, datasets::Dataset data,
                                                    datasets::Partition partition);

  /// Keeps a line for say(), so that a refusal is all that a refused command prints.
  void note(const std::string& line);
  /// Prints what was noted since the last time: the device, the data, and ignored settings.
  void say();

 private:
  std::map<std::tuple<std::string, datasets::Normalize, std::string>, datasets::Dataset> datasets_;
  std::vector<std::string> notes_;
  std::size_t said_ = 0;
};

}  // namespace fedengine::cli
