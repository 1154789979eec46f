#pragma once

#include <chrono>
#include <string>
#include <string_view>

// Results go to standard output, and everything else to standard error. Any thread may call these.
// On a thread that has a Host, nothing is printed.
namespace fedengine::cli {

class Host;

/// Throws std::system_error if standard output cannot take it.
void print_result(std::string_view text);

/// One line that stays.
void print_notice(std::string_view line);

/// From now on this process prints no notice and no status, as if standard error were closed.
void keep_quiet();

/// How far some work has come. On a terminal it is one line that is redrawn, and gone at the end;
/// in a log, a plain line now and then.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine();

  /// Shows a bar at `fraction` (0 to 1), `what`, `detail` and the time left.
  void show(std::string_view what, double fraction, std::string_view detail);

 private:
  using Clock = std::chrono::steady_clock;
  Host* host_;  // That of the thread that made it, since others may show it.
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_;
};

}  // namespace fedengine::cli
