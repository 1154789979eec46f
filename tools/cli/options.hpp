#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <fedengine/datasets/load.hpp>
#include <fedengine/datasets/split.hpp>
#include <fedengine/engine/device.hpp>
#include <fedengine/federated/settings.hpp>
#include <fedengine/nn/models.hpp>

namespace fedengine::cli {

/// Leaves the model to the data: see as_chosen().
inline constexpr std::string_view auto_model = "auto";

/// Everything that decides one run, at its defaults.
struct Config {
  bool central = false;  ///< For `train`, whose epochs are the settings' rounds.
  std::string dataset = "fashion-mnist";
  datasets::LoadOptions load;  ///< Without a way to show progress.
  std::string partition = "iid";
  Index clients = 0;  ///< 0 leaves it to the partition.
  datasets::SplitOptions split;
  double target_accuracy = 0;  ///< 0 for the most that all the runs reach.
  std::string model{auto_model};
  nn::ModelOptions model_options;  ///< Without what the data decides.
  std::string init;
  federated::Settings settings;  ///< Without initial weights: `init` names their file.
  static constexpr Index never = -1;
  Index checkpoint_every = 0;  ///< In rounds; 0 for as often as is cheap.
  std::string device = "auto";
  CudaOptions cuda;
};

/// The defaults of `run`, or of `train`.
Config usual_config(bool central);

/// One of a Config's members as users name it: --NAME on the command line, NAME in TOML.
struct Option {
  enum class Kind : std::uint8_t { word, number, flag, path };

  std::string name;
  std::string placeholder;
  std::string help;
  Kind kind = Kind::word;
  /// Throws InputError if the text is no value of this option.
  std::function<void(Config&, const std::string& text)> set;
  /// Text from which `set` restores the value exactly.
  std::function<std::string(const Config&)> get;
  std::string path_prefix;  ///< Of a path: it is one only after this, as in "file:".
  std::string algorithm;    ///< The one algorithm that reads it, if it is not for all.
  std::string group;

  bool is_default(const Config& config) const {
    return get(config) == get(usual_config(config.central));
  }
};

/// The options of `run` and `compare`, or those of `train`. The command line, its help, config
/// files and reports are all made from these tables.
const std::vector<Option>& options(bool central = false);

/// Whether the results are the same under any value of this option.
bool changes_only_speed(std::string_view name);

/// One of options(). Throws InputError, with the nearest name, if there is none.
const Option& find_option(std::string_view name, bool central = false);

/// Where the results go. It is set like an option, but it is no part of a Config.
inline constexpr std::string_view out_name = "out";

}  // namespace fedengine::cli
