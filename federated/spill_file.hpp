#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::federated {

/// Room on disk for what does not fit in memory. The file has no name, so nobody else can open it,
/// and the system removes it however the process ends. It is made when it is first needed.
///
/// A failure throws std::system_error with the folder and the cause. One in writing also gives all
/// the room back, so that a full disk can still take the run's results.
class SpillFile {
 public:
  SpillFile() = default;
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  /// Where it goes unless $FEDENGINE_SCRATCH names a folder.
  void prefer(std::filesystem::path folder) { folder_ = std::move(folder); }

  // One thread at a time.
  /// The offset of so many bytes.
  Index reserve(Index bytes);
  void release(Index offset, Index bytes) { unused_[bytes].push_back(offset); }

  // Any thread, on what it has reserved.
  void write(Index offset, std::span<const std::byte> bytes);
  void read(Index offset, std::span<std::byte> bytes) const;

 private:
  void open();
  [[noreturn]] void fail(int cause) const;

  std::filesystem::path folder_ = "/var/tmp";  // Unlike /tmp, it is on a disk by convention.
  std::filesystem::path place_;
  int file_ = -1;
  Index end_ = 0;
  std::map<Index, std::vector<Index>> unused_;  // Offsets by size.
  std::atomic<int> lost_ = 0;                   // Why the contents are gone.
};

}  // namespace fedengine::federated
