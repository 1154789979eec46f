#pragma once

#include <string>
#include <vector>

#include <fedengine/tools/report/results.hpp>

namespace fedengine::report {

/// What a report shows. All of it is plain text.
struct Page {
  std::string title;
  std::string subtitle;
  std::vector<RunResult> runs;
  std::vector<Setting> settings;
  std::string command;  ///< The shell command that repeats the runs.
};

/// One HTML document that loads nothing and runs no script.
std::string to_html(const Page& page);

}  // namespace fedengine::report
