#pragma once

#include <string>
#include <vector>

namespace fedengine::cli {

/// The `fedengine` command, given the arguments after its name. Prints any failure's cause, and
/// returns the exit code.
int run_command_line(std::vector<std::string> arguments);

}  // namespace fedengine::cli
