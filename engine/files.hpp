#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace fedengine {

/// The file's bytes. Throws InputError, naming the file and the cause, if it cannot be read.
std::string read_file(const std::filesystem::path& path);

/// Replaces the file, whose folder must exist. A reader, or a crash, finds the old contents or the
/// new and never a part. Throws std::system_error, naming the file and the cause, and then leaves
/// the old file as it was.
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

/// Throws the InputError "PATH: cause".
[[noreturn]] void throw_bad_file(const std::filesystem::path& path, std::string_view cause);

/// Text from a file, quoted for a one-line message: cut short, and with control characters escaped.
std::string excerpt(std::string_view text);

}  // namespace fedengine
