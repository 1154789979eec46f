#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <fedengine/tools/cli/plan.hpp>

namespace fedengine::cli {

/// Each option's values by its name, and the command under "command".
using SettingTexts = std::map<std::string, std::string>;

SettingTexts texts_of(const Plan& plan);

/// Throws InputError, naming the setting, unless `plan` can go on from a run in `folder` that had
/// these. Only the rounds may differ, and what has no effect on the results.
void check_same_settings(const SettingTexts& saved, const Plan& plan,
                         const std::filesystem::path& folder);

}  // namespace fedengine::cli
