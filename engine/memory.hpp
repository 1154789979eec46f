#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <fedengine/engine/device.hpp>

namespace fedengine {

/// A caching allocator. Sizes are rounded up to four classes a doubling, and a freed block waits
/// for the next request of its class, so work that has run once can run again without allocating.
class MemoryPool {
 public:
  /// A `pinned` pool gives nothing back while it lives, since recorded kernels keep addresses.
  explicit MemoryPool(Device device, bool pinned = false) : device_(device), pinned_(pinned) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  /// The pool that new tensors come from. Each thread has its own, so that workers do not contend
  /// and a reused block is still in their cache.
  static std::shared_ptr<MemoryPool>& current(Device device);

  void* take(std::size_t bytes);
  void give_back(void* block, std::size_t bytes);

  Device device() const { return device_; }
  std::size_t bytes_in_use() const;

 private:
  struct Cached {
    void* block;
    std::uint64_t since;
  };

  void* allocate(std::size_t bytes);
  /// Releases the cached blocks of `least_bytes` or more that have sat out `least_idle` requests.
  void release(std::size_t least_bytes, std::uint64_t least_idle);

  Device device_;
  bool pinned_;
  mutable std::mutex mutex_;  // A block may be given back by another thread.
  std::array<std::vector<Cached>, 256> cached_;
  std::uint64_t requests_ = 0;
  std::size_t in_use_ = 0;
};

/// The block of memory that a tensor and its views share.
class Storage {
 public:
  Storage(Device device, std::size_t bytes)
      : pool_(MemoryPool::current(device)), bytes_(bytes), data_(pool_->take(bytes)) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { pool_->give_back(data_, bytes_); }

  Device device() const { return pool_->device(); }
  std::size_t bytes() const { return bytes_; }
  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  std::shared_ptr<MemoryPool> pool_;
  std::size_t bytes_;
  void* data_;
};

}  // namespace fedengine
