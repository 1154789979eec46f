#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>

namespace fedengine {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  const auto differ = [](unsigned char a, unsigned char b) {
    return std::tolower(a) != std::tolower(b);
  };
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replace = diagonal + (differ(letter, to[j - 1]) ? 1 : 0);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_name(std::string_view name, const std::vector<std::string>& names) {
  return std::ranges::min(names, {},
                          [&](const std::string& other) { return edit_distance(name, other); });
}

std::size_t find_name(std::string_view kind, std::string_view name,
                      const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw InputError(fmt::format("unknown {} '{}'; did you mean '{}'? The choices are {}", kind,
                                 name, nearest_name(name, names), fmt::join(names, ", ")));
  }
  return found - names.begin();
}

}  // namespace fedengine
