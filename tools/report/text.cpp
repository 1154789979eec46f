#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    const int code = static_cast<unsigned char>(letter);
    shown += std::iscntrl(code) != 0 ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return shown;
}

std::string shell_quote(std::string_view text) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("+,-./:@_").find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::string csv_cell(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 &&
                       text.find_first_not_of("0123456789", 1) != std::string_view::npos;
  std::string cell = formula ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;|\t\"\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

std::string format_percent(double fraction) { return fmt::format("{:.2f}%", 100 * fraction); }

std::string format_duration(double seconds) {
  if (seconds < 9.995) return fmt::format("{:.2f} s", seconds);
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const long whole = std::lround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

Unit byte_unit(double bytes) {
  double size = 1;
  for (const std::string_view name : {"B", "kB", "MB", "GB", "TB"}) {
    if (bytes < 999.95 * size) return {name, size};
    size *= 1000;
  }
  return {"PB", size};
}

std::string format_bytes(double bytes) {
  const Unit unit = byte_unit(bytes);
  return fmt::format("{:.{}f} {}", bytes / unit.size, unit.size == 1 ? 0 : 1, unit.name);
}

}  // namespace fedengine::report
