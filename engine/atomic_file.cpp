#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include <fedengine/engine/atomic_file.hpp>

namespace fedengine {

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      // Named at random, since several processes or machines may be filling one cache.
      partial_(fmt::format("{}.{:08x}{}", path_.string(), std::random_device()(), unfinished)),
      file_(std::fopen(partial_.c_str(), "wbxe")) {
  check(file_ != nullptr);
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  if (!partial_.empty()) std::remove(partial_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_) == 1);
}

void AtomicFile::commit(const std::filesystem::path& backup) {
  // A full disk may show only when the bytes are flushed or synced.
  check(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  check(backup.empty() || std::rename(path_.c_str(), backup.c_str()) == 0 || errno == ENOENT);
  check(std::rename(partial_.c_str(), path_.c_str()) == 0);
  partial_.clear();
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + path_.string());
}

}  // namespace fedengine
