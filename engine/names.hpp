#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fedengine {

/// The one of `names` that takes the fewest edits to reach from `name`, ignoring letter case.
std::string nearest_name(std::string_view name, const std::vector<std::string>& names);

/// Where `name` is in `names`. If it is not, throws an InputError that says what `kind` of thing
/// was wanted, with the nearest name and the others.
std::size_t find_name(std::string_view kind, std::string_view name,
                      const std::vector<std::string>& names);

}  // namespace fedengine
