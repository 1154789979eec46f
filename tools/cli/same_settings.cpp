#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <fedengine/engine/error.hpp>
#include <fedengine/tools/cli/folder.hpp>
#include <fedengine/tools/cli/same_settings.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {

SettingTexts texts_of(const Plan& plan) {
  SettingTexts texts{{"command", plan.command()}};
  for (const Option& option : options(plan.central())) {
    texts[option.name] = fmt::to_string(fmt::join(plan.values_of(option), ","));
  }
  return texts;
}

void check_same_settings(const SettingTexts& saved, const Plan& plan,
                         const std::filesystem::path& folder) {
  const SettingTexts usual = texts_of({{usual_config(plan.central())}});
  const bool cosine = std::ranges::any_of(plan.runs, [](const Config& config) {
    return config.settings.schedule == federated::Schedule::cosine;
  });
  for (const auto& [name, now] : texts_of(plan)) {
    // An option that is younger than the run was at its default.
    const std::string& before = (saved.contains(name) ? saved : usual).at(name);
    if (now == before || changes_only_speed(name) || name == "target-accuracy") continue;
    // A list of lengths is in the names of a comparison's folders.
    const bool length = name == plan.length_name() && (now + before).find(',') == std::string::npos;
    if (length && !cosine) continue;
    throw InputError(fmt::format(
        "cannot resume: {} was '{}' and is now '{}'{}; {} has the run's settings", name,
        report::printable(before), report::printable(now),
        length ? ", which would change the cosine schedule" : "", (folder / config_name).string()));
  }
}

}  // namespace fedengine::cli
