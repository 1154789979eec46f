#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <map>
#include <set>
#include <system_error>

#include <fedengine/engine/files.hpp>
#include <fedengine/federated/algorithm.hpp>
#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/folder.hpp>
#include <fedengine/tools/cli/reporting.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {
namespace {

namespace fs = std::filesystem;
using report::no_value;
using report::RunResult;
using Texts = std::vector<std::string>;
using Identities = std::vector<std::vector<report::Setting>>;

constexpr const char* central_algorithm = "central";

// The runs may be of both `run` and `train`. The first has every option of the second.
bool is_central(const Plan& plan) { return std::ranges::all_of(plan.runs, &Config::central); }

// Each run's value of the option.
Texts column_of(const Plan& plan, std::string_view name) {
  Texts values;
  for (const Config& config : plan.runs) {
    const std::vector<Option>& table = options(config.central);
    const auto own = std::ranges::find(table, name, &Option::name);
    values.push_back(own != table.end() ? own->get(config)
                                        : (name == "algorithm" ? central_algorithm : no_value));
  }
  return values;
}

// Each once, in order.
Texts distinct(Texts values) {
  std::set<std::string> seen{no_value};
  std::erase_if(values, [&](const std::string& value) { return !seen.insert(value).second; });
  return values;
}

// Texts that differ wherever either's do.
Texts paired(Texts first, const Texts& second) {
  for (std::size_t i = 0; i < first.size(); ++i) first[i] += '\0' + second[i];
  return first;
}

bool tells_apart(const Texts& values, const Texts& known) {
  return distinct(paired(known, values)).size() > distinct(known).size();
}

// Paths are cut to their last part, unless some would then look alike.
Texts shortened(const Option& option, const Texts& values) {
  Texts cut = values;
  for (std::string& value : cut) {
    const std::size_t slash = value.rfind('/');
    if (option.kind == Option::Kind::path && slash != std::string::npos)
      value = option.path_prefix + value.substr(slash + 1);
    if (value.empty()) value = "none";
  }
  return tells_apart(values, cut) ? values : cut;
}

struct Differences {
  Identities identities;
  Texts unnamed;  // Options that vary too, but only along with those in the identities.
};

Differences differences_in(const Plan& plan) {
  Differences found{Identities(plan.runs.size())};
  const auto add = [&](const Option& option) {
    const Texts values = shortened(option, column_of(plan, option.name));
    for (std::size_t i = 0; i < values.size(); ++i)
      found.identities[i].push_back({option.name, values[i]});
  };
  const std::set<std::string_view> always{"dataset", "partition", "model", "algorithm", "lr"};
  const Texts seeds = column_of(plan, "seed");
  Texts known(plan.runs.size());
  for (const Option& option : options(is_central(plan))) {
    const Texts values = column_of(plan, option.name);
    if (distinct(values).size() < 2) continue;
    if (changes_only_speed(option.name)) {
      // They leave the scores as they are, so they must not part seeds that belong together.
      if (!tells_apart(values, paired(known, seeds))) continue;
    } else if (option.name != "seed" && !always.contains(option.name) &&
               !tells_apart(values, known)) {
      found.unnamed.push_back(option.name);
      continue;
    }
    if (option.name != "seed") known = paired(known, values);
    add(option);
  }
  if (found.identities.front().empty()) add(find_option(is_central(plan) ? "model" : "algorithm"));
  return found;
}

// Runs with the very same settings go by the least part of their paths that tells them apart.
void add_folders(Identities& identities, const std::vector<SavedRun>& runs) {
  Texts labels;
  Texts parents;
  Texts names;
  Texts paths;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const fs::path path = weakly_canonical(absolute(runs[i].folder));
    labels.push_back(report::label_of(identities[i]));
    parents.push_back(path.parent_path().filename());
    names.push_back(path.filename());
    paths.push_back(path);
  }
  if (!tells_apart(paths, labels)) return;
  for (const Texts& folders : {parents, names, paths}) {
    if (tells_apart(paths, paired(labels, folders))) continue;
    for (std::size_t i = 0; i < runs.size(); ++i) identities[i].push_back({"folder", folders[i]});
    return;
  }
}

// As "a", "a and b", "a, b and c".
std::string listed(const Texts& values) {
  if (values.size() < 2) return values.empty() ? "" : values.front();
  return fmt::format("{} and {}", fmt::join(values.begin(), values.end() - 1, ", "), values.back());
}

std::string in_words(const Plan& plan, const std::string& name) {
  Texts values = distinct(shortened(find_option(name), column_of(plan, name)));
  if (values.size() > 4) return fmt::format("{} {}s", values.size(), name);
  for (std::string& value : values) {
    if (name != "algorithm") continue;
    value =
        value == central_algorithm ? "central training" : federated::find_algorithm(value).title;
  }
  return listed(values);
}

// Nothing unless the runs are every combination of values that a command line can list.
std::optional<std::string> command_for(const Plan& plan) {
  if (plan.runs.size() > 1 && std::ranges::any_of(plan.runs, &Config::central)) return {};
  std::string command = fmt::format("fedengine {}", plan.command());
  std::size_t combinations = 1;
  Texts known(plan.runs.size());
  for (const Option& option : options(plan.central())) {
    const Texts values = plan.values_of(option);
    if (values.size() == 1 && option.is_default(plan.runs.front())) continue;
    known = paired(known, column_of(plan, option.name));
    combinations *= values.size();
    const std::string list = fmt::to_string(fmt::join(values, ","));
    // Only a config file's array can list an empty value, or paths that have commas of their own.
    const bool unfit =
        std::ranges::count(list, ',') >= std::ssize(values) || std::ranges::count(values, "") > 0;
    if (combinations != distinct(known).size() || (values.size() > 1 && unfit)) return {};

    std::string words = " --" + option.name;
    if (option.kind != Option::Kind::flag) {
      words += " " + report::shell_quote(list);
    } else if (list != "true") {
      words += "=" + list;
    }
    const std::size_t column = command.size() - (command.rfind('\n') + 1);
    command += (column + words.size() > 100 ? " \\\n   " : "") + words;
  }
  return command;
}

// One for all the runs if it can be, or else one for each set of seeds.
std::string commands_for(const Plan& plan) {
  if (const auto command = command_for(plan)) return *command;
  std::map<std::string, std::size_t> places;
  std::vector<Plan> sets;
  for (const Config& config : plan.runs) {
    Config key = config;
    if (!config.central) key.settings.seed = 0;
    const std::size_t place = places.emplace(*command_for({{key}}), sets.size()).first->second;
    if (place == sets.size()) sets.emplace_back();
    if (!config.central || sets[place].runs.empty()) sets[place].runs.push_back(config);
  }
  Texts commands;
  for (const Plan& set : sets) commands.push_back(*command_for(set));
  return fmt::to_string(fmt::join(commands, "\n"));
}

// Such as " by fedengine 0.1 on CPU", if every run says.
std::string origin_of(const std::vector<RunResult>& results) {
  Texts versions;
  Texts devices;
  for (const RunResult& result : results) {
    if (result.rounds.empty()) continue;
    versions.push_back(result.version);
    devices.push_back(result.device);
  }
  if (devices.empty() || std::ranges::count(devices, "") > 0) return " by fedengine";
  devices = distinct(devices);
  return fmt::format(" by fedengine {} on {}", listed(distinct(versions)),
                     devices.size() > 2 ? "several devices" : listed(devices));
}

report::Page page_without_command(const Plan& plan, std::vector<RunResult> results) {
  const bool central = is_central(plan);
  report::Page page{
      .title = fmt::format("{} on {}", in_words(plan, central ? "model" : "algorithm"),
                           in_words(plan, "dataset")),
      .subtitle =
          central ? fmt::format("Trained centrally{}.", origin_of(results))
                  : fmt::format("Model: {}. Partition: {}. Simulated{}.", in_words(plan, "model"),
                                in_words(plan, "partition"), origin_of(results)),
      .runs = std::move(results)};
  if (page.title.starts_with("central training")) page.title.front() = 'C';
  const auto lacks_details = [](const RunResult& run) {
    return !run.rounds.empty() && run.device.empty();
  };
  if (std::ranges::any_of(page.runs, lacks_details))
    page.notes.push_back(fmt::format("A run without {} has no heat maps.", details_name));
  for (const Option& option : options(central)) {
    const std::string values =
        fmt::to_string(fmt::join(distinct(column_of(plan, option.name)), ", "));
    if (plan.reads(option) && !values.empty()) page.settings.push_back({option.name, values});
  }
  return page;
}

// Without waiting for the disk, as an atomic file would: they are many, and can be made again.
void write_files(const std::map<std::string, std::string>& files, const fs::path& folder) {
  create_directory(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (files.contains(name) || report::is_figure_name(name)) fs::remove(entry);
  }
  for (const auto& [name, contents] : files) {
    if (std::ofstream(folder / name) << contents << std::flush) continue;
    throw std::system_error(errno, std::generic_category(),
                            "cannot write " + (folder / name).string());
  }
}

}  // namespace

Identities identities_of(const Plan& plan) { return differences_in(plan).identities; }

Texts folder_names(const Plan& plan) {
  constexpr std::size_t longest = 100;
  Texts names;
  for (const std::vector<report::Setting>& identity : identities_of(plan)) {
    // The number keeps apart labels that differ only in what is left out.
    std::string name =
        fmt::format("{:0{}}-", names.size() + 1, fmt::formatted_size("{}", plan.runs.size()));
    for (const char letter : report::label_of(identity).substr(0, longest)) {
      if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.') {
        name += letter;
      } else if (!name.ends_with('-')) {
        name += '-';
      }
    }
    names.push_back(name.substr(0, name.find_last_not_of("-.") + 1));
  }
  return names;
}

report::Page page_of(const std::vector<SavedRun>& runs) {
  Plan plan;
  std::vector<RunResult> results;
  for (const SavedRun& run : runs) {
    plan.runs.push_back(run.config);
    results.push_back(run.result);
  }
  auto [identities, unnamed] = differences_in(plan);
  add_folders(identities, runs);
  for (std::size_t i = 0; i < runs.size(); ++i) results[i].identity = identities[i];

  report::Page page = page_without_command(plan, std::move(results));
  page.command = commands_for(plan);
  if (!unnamed.empty())
    page.notes.push_back(fmt::format("The runs also differ in {}.", listed(unnamed)));
  return page;
}

report::Page page_of(const Plan& plan, const fs::path& folder, std::vector<RunResult> results) {
  const std::size_t count = results.size();
  report::Page page = page_without_command(plan, std::move(results));
  page.command = command_for(plan).value_or(
      "fedengine compare --config " +
      report::shell_quote(weakly_canonical(absolute(folder / config_name)).string()));
  if (count < plan.runs.size()) {
    page.notes.push_back(
        fmt::format("These are {} of the comparison's {} runs.", count, plan.runs.size()));
  }
  return page;
}

void write_report(const report::Page& page, const fs::path& folder) {
  const report::Report made = report::make_report(page);
  write_file_atomically(folder / report_name, made.html);
  write_files(made.files, folder / exports_name);
}

void print_summary(const report::Page& page, const fs::path& folder) {
  print_result(fmt::format("{}Report: {}\n", report::to_text(page),
                           report::printable((folder / report_name).string())));
}

}  // namespace fedengine::cli
