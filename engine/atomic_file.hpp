#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>

namespace fedengine {

/// A file that is written in pieces, and then takes its name all at once. A reader, or a crash,
/// finds the old contents or the new and never a part. A failure throws std::system_error, naming
/// the file and the cause, and leaves the old file as it was.
class AtomicFile {
 public:
  /// What the unfinished file's name ends with. A killed process leaves it behind.
  static constexpr const char* unfinished = ".part";

  /// The folder must exist.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  /// The file that it replaces, if any, moves to `backup` if that is given.
  void commit(const std::filesystem::path& backup = {});

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::string partial_;
  std::FILE* file_;
};

}  // namespace fedengine
