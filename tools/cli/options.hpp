#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <fedengine/datasets/load.hpp>
#include <fedengine/engine/device.hpp>
#include <fedengine/federated/settings.hpp>

namespace fedengine::cli {

/// Everything that decides one run, at its defaults.
struct Config {
  std::string dataset = "fashion-mnist";
  datasets::Normalize normalize = datasets::Normalize::symmetric;
  std::string partition = "iid";
  Index clients = 0;  ///< 0 leaves it to the partition.
  std::string model = "cnn";
  Index projection = 0;
  std::string init;
  std::string optimizer = "sgd";
  federated::Settings settings;  ///< Without initial weights: `init` names their file.
  std::string device = "auto";
  CudaOptions cuda;
};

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

  bool is_default(const Config& config) const { return get(config) == get(Config()); }
};

/// The options of `run` and `compare`. The command line, its help, config files and reports are all
/// made from this table.
const std::vector<Option>& options();

/// One of options(). Throws InputError, with the nearest name, if there is none.
const Option& find_option(std::string_view name);

/// Where the results go. It is set like an option, but it is no part of a Config.
inline constexpr std::string_view out_name = "out";

}  // namespace fedengine::cli
