#pragma once

#include <filesystem>
#include <vector>

#include <fedengine/tools/cli/plan.hpp>
#include <fedengine/tools/report/page.hpp>

namespace fedengine::cli {

/// What tells each of the plan's runs from the others: the options that vary, or else the
/// algorithm. Paths are cut to their last part where that is enough.
std::vector<std::vector<report::Setting>> identities(const Plan& plan);

/// The report on a plan whose config.toml is in `folder`, with no runs yet.
report::Page describe(const Plan& plan, const std::filesystem::path& folder);

}  // namespace fedengine::cli
