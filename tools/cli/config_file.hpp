#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <fedengine/tools/cli/plan.hpp>
#include <fedengine/tools/cli/request.hpp>

namespace fedengine::cli {

/// Reads options from TOML. Names may have underscores or capitals, and numbers may be quoted.
/// Throws an InputError that names the file and the line.
Request read_config_file(const std::filesystem::path& path, bool central);

/// Every option, defaults included, as TOML from which the same plan is made.
std::string to_toml(const Plan& plan);

}  // namespace fedengine::cli
