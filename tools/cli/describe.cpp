#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <fedengine/federated/algorithm.hpp>
#include <fedengine/tools/cli/describe.hpp>
#include <fedengine/tools/cli/folder.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {
namespace {

std::string without_folders(const Option& option, const std::string& value) {
  if (value.empty()) return "none";
  const std::size_t slash = value.rfind('/');
  if (option.kind != Option::Kind::path || slash == std::string::npos) return value;
  return option.path_prefix + value.substr(slash + 1);
}

// As "a", "a and b", "a, b and c".
std::string in_words(const Plan& plan, std::string_view name) {
  const Option& option = find_option(name);
  std::vector<std::string> values = plan.values_of(option);
  for (std::string& value : values) {
    value = name == "algorithm" ? federated::find_algorithm(value).title
                                : without_folders(option, value);
  }
  if (values.size() == 1) return values.front();
  return fmt::format("{} and {}", fmt::join(values.begin(), values.end() - 1, ", "), values.back());
}

std::string repeat_command(const Plan& plan, const std::filesystem::path& folder) {
  const std::string start = fmt::format("fedengine {}", plan.command());
  std::string command = start;
  for (const Option& option : options(plan.central())) {
    const std::vector<std::string> values = plan.values_of(option);
    if (values.size() == 1 && option.is_default(plan.runs.front())) continue;

    const std::string list = fmt::to_string(fmt::join(values, ","));
    // Only an array can list paths that have commas of their own.
    if (values.size() > 1 && std::ranges::count(list, ',') >= std::ssize(values)) {
      return start + " --config " + report::shell_quote(absolute(folder / config_name).string());
    }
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

}  // namespace

std::vector<std::vector<report::Setting>> identities(const Plan& plan) {
  std::vector<std::vector<report::Setting>> all(plan.runs.size());
  const auto add = [&](const Option& option) {
    const std::vector<std::string> values = plan.values_of(option);
    std::set<std::string> short_values;
    for (const std::string& value : values) short_values.insert(without_folders(option, value));
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::string value = option.get(plan.runs[i]);
      all[i].push_back({option.name, short_values.size() == values.size()
                                         ? without_folders(option, value)
                                         : value});
    }
  };
  for (const Option& option : options(plan.central())) {
    if (plan.values_of(option).size() > 1) add(option);
  }
  if (all.front().empty()) add(find_option(plan.central() ? "model" : "algorithm"));
  return all;
}

report::Page describe(const Plan& plan, const std::filesystem::path& folder) {
  const Config& first = plan.runs.front();
  const std::string device = plan.values_of(find_option("device")).size() == 1 &&
                                     plan.values_of(find_option("precision")).size() == 1
                                 ? choose_device(first.device, first.cuda).device.description()
                                 : "several devices";
  report::Page page{
      .title = fmt::format("{} on {}", in_words(plan, "algorithm"), in_words(plan, "dataset")),
      .subtitle = fmt::format("Model {}, partition {}. Simulated by fedengine {} on {}.",
                              in_words(plan, "model"), in_words(plan, "partition"),
                              FEDENGINE_VERSION, device),
      .command = repeat_command(plan, folder)};
  if (plan.central()) {
    page.title = fmt::format("{} on {}", in_words(plan, "model"), in_words(plan, "dataset"));
    page.subtitle =
        fmt::format("Trained centrally by fedengine {} on {}.", FEDENGINE_VERSION, device);
  }
  for (const Option& option : options(plan.central())) {
    const std::string values = fmt::to_string(fmt::join(plan.values_of(option), ", "));
    if (plan.reads(option) && !values.empty()) page.settings.push_back({option.name, values});
  }
  return page;
}

}  // namespace fedengine::cli
