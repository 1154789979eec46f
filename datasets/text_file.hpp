#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace fedengine::datasets {

/// A text file, gzipped or not, as UTF-8 with line feeds. A byte-order mark says that it is UTF-16
/// or UTF-32, and is dropped. Throws InputError, naming the file and the line, if it is not text.
std::string read_text(const std::filesystem::path& path, std::size_t max_bytes);

/// Takes the first character off UTF-8 that is not empty. Returns its code point, which is negative
/// for bytes that are no character.
std::int32_t take_character(std::string_view& text);

}  // namespace fedengine::datasets
