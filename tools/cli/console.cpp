#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <utility>

#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/host.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> quiet = false;

// Writes `text` in place of the status line, if one is showing. A closed standard error is no
// reason to lose a run, so failures are ignored.
void replace_status(const std::string& text) {
  if (quiet) return;
  static std::mutex mutex;
  static std::size_t showing = 0;
  const std::scoped_lock lock(mutex);
  const std::string erase = showing > 0 ? fmt::format("\r{:{}}\r", "", showing) : "";
  showing = text.ends_with('\n') ? 0 : text.size();
  (void)std::fputs((erase + text).c_str(), stderr);
}

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string time_left(double elapsed, double fraction) {
  if (fraction <= 0 || fraction >= 1) return "";
  const double seconds = std::ceil(elapsed * (1 - fraction) / fraction);
  return fmt::format(
      ", {} left", seconds < 60 ? fmt::format("{} s", seconds) : report::format_duration(seconds));
}

}  // namespace

void print_result(std::string_view text) {
  if (current_host() != nullptr) return;
  replace_status("");
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  // A reader such as `head` may leave early.
  if (!written && errno != EPIPE) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void print_notice(std::string_view line) {
  if (current_host() != nullptr) return current_host()->notice(report::printable(line));
  replace_status(report::printable(line) + '\n');
}

void keep_quiet() { quiet = true; }

StatusLine::StatusLine() : host_(current_host()) {}

StatusLine::~StatusLine() {
  if (host_ == nullptr) replace_status("");
}

void StatusLine::show(std::string_view what, double fraction, std::string_view detail) {
  if (host_ != nullptr) return host_->poll();
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  const Clock::time_point now = Clock::now();
  const bool due =
      terminal ? now - last_shown_ >= 100ms : now - std::max(last_shown_, start_) >= 10s;
  if (!due && fraction < 1) return;
  last_shown_ = now;

  fraction = std::clamp(fraction, 0.0, 1.0);
  const std::string rest = (detail.empty() ? "" : fmt::format(", {}", detail)) +
                           time_left(std::chrono::duration<double>(now - start_).count(), fraction);
  if (!terminal) {
    print_notice(std::string(what) + rest);
    return;
  }
  constexpr int bar_width = 12;
  const std::string bar(static_cast<std::size_t>(fraction * bar_width), '#');
  // A line that wrapped could not be redrawn.
  replace_status(report::printable(fmt::format("[{:.<{}}] {}{}", bar, bar_width, what, rest))
                     .substr(0, terminal_columns() - 1));
}

}  // namespace fedengine::cli
