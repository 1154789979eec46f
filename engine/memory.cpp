#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <deque>

#include <fedengine/engine/memory.hpp>

namespace fedengine {
namespace {

// Class c holds blocks of (4 + c % 4) << (c / 4) bytes.
std::size_t size_class(std::size_t bytes) {
  const std::size_t last = std::max<std::size_t>(bytes, 256) - 1;
  const std::size_t shift = std::bit_width(last) - 3;
  return 4 * shift + (last >> shift) - 3;
}

std::size_t class_bytes(std::size_t size_class) { return (4 + size_class % 4) << (size_class / 4); }

}  // namespace

MemoryPool::~MemoryPool() { release(0, 0); }

std::shared_ptr<MemoryPool>& MemoryPool::current(Device device) {
  thread_local std::deque<std::shared_ptr<MemoryPool>> pools;
  for (auto& pool : pools) {
    if (pool->device() == device) return pool;
  }
  return pools.emplace_back(std::make_shared<MemoryPool>(device));
}

void* MemoryPool::take(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  auto& cached = cached_.at(size_class(bytes));
  void* block = nullptr;
  if (cached.empty()) {
    block = allocate(class_bytes(size_class(bytes)));
  } else {
    block = cached.back().block;
    cached.pop_back();
  }
  ++requests_;
  in_use_ += bytes;
  return block;
}

void MemoryPool::give_back(void* block, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  cached_[size_class(bytes)].push_back({block, requests_});
  in_use_ -= bytes;
}

std::size_t MemoryPool::bytes_in_use() const {
  const std::scoped_lock lock(mutex_);
  return in_use_;
}

void* MemoryPool::allocate(std::size_t bytes) {
  // The host overcommits instead of refusing, so there large blocks of sizes that have gone out of
  // use are released before they pile up. A training step makes far fewer requests than this.
  constexpr std::size_t large = std::size_t{1} << 20;
  constexpr std::uint64_t long_idle = 2000;
  if (device_.is_host() && bytes >= large) release(large, long_idle);

  kernels::Backend& backend = device_.backend();
  void* block = backend.allocate(bytes);
  if (block == nullptr && !pinned_) {
    release(0, 0);
    block = backend.allocate(bytes);
  }
  if (block == nullptr) {
    throw std::runtime_error(
        fmt::format("out of memory on {}: {:.1f} MB more were needed, and it has {:.0f} MB in all",
                    backend.description(), static_cast<double>(bytes) / 1e6,
                    static_cast<double>(backend.total_memory()) / 1e6));
  }
  return block;
}

void MemoryPool::release(std::size_t least_bytes, std::uint64_t least_idle) {
  for (std::size_t index = size_class(least_bytes); index < cached_.size(); ++index) {
    std::erase_if(cached_[index], [&](const Cached& cached) {
      if (requests_ - cached.since < least_idle) return false;
      device_.backend().release(cached.block);
      return true;
    });
  }
}

}  // namespace fedengine
