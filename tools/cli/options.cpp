#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <type_traits>

#include <fedengine/datasets/split.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>
#include <fedengine/federated/algorithm.hpp>
#include <fedengine/nn/models.hpp>
#include <fedengine/tools/cli/options.hpp>
#include <fedengine/tools/cli/parse.hpp>

namespace fedengine::cli {
namespace {

using federated::Settings;
using Kind = Option::Kind;
using Names = std::vector<std::string>;

// Lets the table name a member of the Config, or of one of its parts, in the same way.
template <class Whole, class Value, class Part>
auto& member_of(Whole& config, Value Part::* member) {
  if constexpr (std::is_same_v<Part, Settings>) {
    return config.settings.*member;
  } else if constexpr (std::is_same_v<Part, CudaOptions>) {
    return config.cuda.*member;
  } else {
    return config.*member;
  }
}

template <class Value>
Value parse_at_least(const std::string& name, const std::string& text, Index least) {
  const Index number = parse_whole(name, text);
  if (number < least) {
    throw InputError(fmt::format("{} must be at least {}, not {}", name, least, number));
  }
  if (!std::in_range<Value>(number))
    throw InputError(fmt::format("{} is too large: {}", name, text));
  return static_cast<Value>(number);
}

// federated::validate() has the settings' exact ranges.
template <class Value, class Part>
Option number(const std::string& name, Value Part::* member, std::string help) {
  return {name,
          std::is_integral_v<Value> ? "N" : "X",
          std::move(help),
          Kind::number,
          [=](Config& config, const std::string& text) {
            if constexpr (std::is_integral_v<Value>) {
              member_of(config, member) = parse_at_least<Value>(name, text, 0);
            } else {
              member_of(config, member) = parse_real(name, text);
            }
          },
          [=](const Config& config) { return fmt::to_string(member_of(config, member)); }};
}

// A positive number, or `word` for what the library spells 0.
template <class Value, class Part>
Option count(const std::string& name, Value Part::* member, const std::string& word,
             std::string help) {
  return {name,
          "N|" + word,
          std::move(help),
          Kind::number,
          [=](Config& config, const std::string& text) {
            member_of(config, member) =
                lower_case(text) == word ? 0 : parse_at_least<Value>(name, text, 1);
          },
          [=](const Config& config) {
            const Value value = member_of(config, member);
            return value == 0 ? word : fmt::to_string(value);
          }};
}

// For an enumeration, `names` are in the order of its values.
template <class Value, class Part>
Option choice(const std::string& name, Value Part::* member, const Names& names,
              std::string_view help) {
  return {name,
          "NAME",
          fmt::format("{}: {}", help, fmt::join(names, ", ")),
          Kind::word,
          [=](Config& config, const std::string& text) {
            const std::size_t index = parse_choice(name, text, names);
            if constexpr (std::is_enum_v<Value>) {
              member_of(config, member) = static_cast<Value>(index);
            } else {
              member_of(config, member) = names[index];
            }
          },
          [=](const Config& config) {
            if constexpr (std::is_enum_v<Value>) {
              return names[static_cast<std::size_t>(member_of(config, member))];
            } else {
              return member_of(config, member);
            }
          }};
}

// `clean` checks what was typed, and gives its usual spelling.
Option free_text(std::string name, std::string Config::* member, std::string placeholder,
                 std::string help, Kind kind, std::string (*clean)(const std::string&),
                 std::string path_prefix = "") {
  return {std::move(name),
          std::move(placeholder),
          std::move(help),
          kind,
          [=](Config& config, const std::string& text) { config.*member = clean(text); },
          [=](const Config& config) { return config.*member; },
          std::move(path_prefix)};
}

std::string as_typed(const std::string& text) { return text; }

std::string clean_dataset(const std::string& text) {
  if (text.empty()) throw InputError("dataset is empty");
  const std::string name = lower_case(text);
  return std::ranges::count(datasets::dataset_names(), name) > 0 ? name : text;
}

std::string clean_model(const std::string& text) {
  parse_choice("model", text.substr(0, text.find(':')), nn::model_names());
  return lower_case(text);
}

std::string clean_partition(const std::string& text) {
  std::string spec = text.starts_with("file:") ? text : lower_case(text);
  datasets::check_partition_spec(spec);
  return spec;
}

Option no_shuffle() {
  return {"no-shuffle",
          "",
          "Each client takes its samples in the split's order",
          Kind::flag,
          [](Config& config, const std::string& text) {
            config.settings.shuffle = !parse_flag("no-shuffle", text);
          },
          [](const Config& config) { return fmt::to_string(!config.settings.shuffle); }};
}

Option own_option(const federated::AlgorithmEntry& algorithm, const federated::Option& own) {
  const bool flag = own.kind == federated::Option::Kind::flag;
  return {
      .name = own.name,
      .placeholder = own.kind == federated::Option::Kind::integer ? "N" : "X",
      .help = fmt::format("{}: {}", algorithm.title, own.help),
      .kind = flag ? Kind::flag : Kind::number,
      .set =
          [=](Config& config, const std::string& text) {
            config.settings.algorithm_options[own.name] =
                flag ? static_cast<double>(parse_flag(own.name, text)) : parse_real(own.name, text);
          },
      .get =
          [=](const Config& config) {
            const federated::AlgorithmOptions& given = config.settings.algorithm_options;
            const double value = given.contains(own.name) ? given.at(own.name) : own.default_value;
            return flag ? fmt::to_string(value != 0) : fmt::to_string(value);
          },
      .algorithm = algorithm.name};
}

std::vector<Option> algorithm_options() {
  Names names;
  for (const auto& algorithm : federated::algorithms()) names.push_back(algorithm.name);
  std::vector<Option> list{choice("algorithm", &Settings::algorithm, names, "Federated algorithm"),
                           choice("weighting", &Settings::weighting, {"samples", "uniform"},
                                  "Clients' shares of a mean")};
  for (const auto& algorithm : federated::algorithms()) {
    for (const auto& own : algorithm.options) list.push_back(own_option(algorithm, own));
  }
  return list;
}

std::vector<Option> make_options() {
  std::vector<Option> table;
  const auto add = [&](const char* group, std::vector<Option> list) {
    for (Option& option : list) table.emplace_back(std::move(option)).group = group;
  };
  add("Data",
      {free_text(
           "dataset", &Config::dataset, "NAME|PATH",
           fmt::format("{}, or a folder of IDX files", fmt::join(datasets::dataset_names(), ", ")),
           Kind::path, clean_dataset),
       choice("normalize", &Config::normalize, {"none", "unit", "symmetric", "standard"},
              "Scaling"),
       free_text("partition", &Config::partition, "SPLIT",
                 fmt::to_string(fmt::join(datasets::partition_specs(), ", ")), Kind::path,
                 clean_partition, "file:"),
       count("clients", &Config::clients, "auto", "The population; auto is 10, or all in a file")});
  add("Model",
      {free_text("model", &Config::model, "NAME",
                 fmt::format("{}; mlp:200:200 sets widths", fmt::join(nn::model_names(), ", ")),
                 Kind::word, clean_model),
       number("projection", &Config::projection, "Outputs of MOON's projection head; 0 for none"),
       free_text("init", &Config::init, "FILE", "Starting weights, as safetensors", Kind::path,
                 as_typed)});
  add("Algorithm", algorithm_options());
  add("Rounds",
      {number("rounds", &Settings::rounds, "Rounds to train; 0 only scores and saves"),
       count("clients-per-round", &Settings::clients_per_round, "all", "Sampled in each round"),
       number("eval-every", &Settings::eval_every, "Score every Nth round, and the last"),
       number("seed", &Settings::seed, "Decides the split, weights and batches")});
  add("Local training",
      {number("epochs", &Settings::epochs, "Passes over a client's samples in a round"),
       number("batch-size", &Settings::batch_size, "Samples in a step"),
       choice("optimizer", &Config::optimizer, {"sgd"}, "The clients' optimiser"),
       number("lr", &Settings::lr, "Learning rate"),
       number("lr-decay", &Settings::lr_decay, "Factor on the rate after each round"),
       number("momentum", &Settings::momentum, "Momentum, restarted each round"),
       number("weight-decay", &Settings::weight_decay, "L2 penalty on the weights"),
       number("clip", &Settings::clip, "Largest norm of a gradient; 0 for no limit"),
       no_shuffle()});
  add("Machine",
      {choice("device", &Config::device, {"auto", "cpu", "cuda"}, "Where to compute"),
       choice("precision", &CudaOptions::precision, {"tf32", "fp32"}, "A GPU's matrix products"),
       choice("conv", &CudaOptions::conv_path, {"auto", "handwritten", "cudnn"},
              "A GPU's convolutions"),
       count("threads", &Settings::threads, "auto", "CPU threads; results do not depend on it"),
       count("cohort-width", &Settings::cohort_width, "auto", "Clients trained in lockstep")});
  return table;
}

}  // namespace

const std::vector<Option>& options() {
  static const std::vector<Option> table = make_options();
  return table;
}

const Option& find_option(std::string_view name) {
  Names names{std::string(out_name)};
  for (const Option& option : options()) {
    if (option.name == name) return option;
    names.push_back(option.name);
  }
  throw InputError(
      fmt::format("unknown option '{}'; did you mean '{}'?", name, nearest_name(name, names)));
}

}  // namespace fedengine::cli
