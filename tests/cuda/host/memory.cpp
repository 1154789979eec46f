#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include <fedengine/tests/cuda/host/gpu.hpp>

// Device memory is one large range of addresses, in which the sanitizer watches the gaps between
// allocations, and those that were freed.
namespace fedengine::cuda_host {
namespace {

constexpr std::size_t address_space = std::size_t{1} << 38;
constexpr std::size_t gap = 4096;

char* reserve_addresses() {
  void* base =
      mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) fault("cannot reserve addresses for device memory");
  madvise(base, address_space, MADV_HUGEPAGE);  // protect() takes time for each page in use.
  return static_cast<char*>(base);
}

struct Arena {
  char* base = reserve_addresses();
  char* end = base;
  std::size_t skip = 0;
  Blocks blocks;
  Blocks fresh;    ///< Those that the GPU has yet to fill with NaN.
  Blocks counted;  ///< Against the machine's memory.
  std::size_t in_use = 0;
};

Arena& arena() {
  static Arena& instance = *new Arena;  // Outlives the static objects that hold device memory.
  return instance;
}

std::size_t whole_gaps(std::size_t bytes) { return (bytes + gap - 1) / gap * gap; }

void protect(int access) {
  if (mprotect(arena().base, address_space, access) != 0) fault("cannot protect device memory");
}

/// Takes back the addresses after the last live block, but only once there are many, so that a
/// stale pointer is unlikely to find a new block.
void recycle(Arena& memory) {
  constexpr std::ptrdiff_t quarantine = 8 << 20;
  const auto last = memory.blocks.rbegin();
  char* unused = memory.blocks.empty()
                     ? memory.base
                     : const_cast<char*>(last->first) + whole_gaps(last->second) + gap;
  if (memory.end - unused >= quarantine) memory.end = unused;
}

}  // namespace

void* allocate_device(std::size_t bytes) {
  Arena& memory = arena();
  if (bytes > machine().memory || memory.in_use + bytes > machine().memory) return nullptr;
  recycle(memory);
  memory.end += std::exchange(memory.skip, 0);
  const std::size_t span = gap + whole_gaps(bytes) + gap;
  if (memory.end + span > memory.base + address_space) fault("out of addresses for device memory");
  char* block = memory.end + gap;
  ASAN_POISON_MEMORY_REGION(memory.end, span);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  memory.end += span;
  memory.in_use += bytes;
  memory.blocks[block] = memory.fresh[block] = memory.counted[block] = bytes;
  return block;
}

bool free_device(void* block) {
  Arena& memory = arena();
  const auto found = memory.blocks.extract(static_cast<char*>(block));
  if (!found) return false;
  ASAN_POISON_MEMORY_REGION(block, found.mapped());
  memory.fresh.erase(found.key());
  memory.in_use -= memory.counted.erase(found.key()) * found.mapped();
  return true;
}

void forget_allocations() {
  arena().counted.clear();
  arena().in_use = 0;
}

void skip_addresses(std::size_t bytes) { arena().skip = whole_gaps(bytes); }

bool within(const Blocks& blocks, const void* data, std::size_t bytes) {
  const auto* begin = static_cast<const char*>(data);
  auto after = blocks.upper_bound(begin);
  if (after == blocks.begin()) return false;
  const auto& [block, size] = *--after;
  return static_cast<std::size_t>(begin - block) + bytes <= size;
}

bool on_device(const void* data, std::size_t bytes) { return within(arena().blocks, data, bytes); }

void require_on_device(const void* data, std::size_t bytes, std::string_view what) {
  if (!on_device(data, bytes))
    fault(std::string(what) + " does not lie in one block of device memory");
}

void with_device_memory(const std::function<void()>& work) {
  protect(PROT_READ | PROT_WRITE);
  for (const auto& [block, bytes] : std::exchange(arena().fresh, {})) {
    std::memset(const_cast<char*>(block), 0xFF, bytes);
  }
  work();
  protect(PROT_NONE);
}

void reject_host_pointers(const void* argument, std::size_t bytes) {
  for (std::size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    char* word = nullptr;
    std::memcpy(static_cast<void*>(&word), static_cast<const char*>(argument) + at, sizeof word);
    const auto address = reinterpret_cast<std::uintptr_t>(word);
    const bool may_be_address = address >> 36 != 0 && address >> 47 == 0;
    if (!may_be_address || on_device(word, 0)) continue;
    void* region = nullptr;
    std::size_t size = 0;
    const std::string_view kind = __asan_locate_address(word, nullptr, 0, &region, &size);
    if (kind == "heap" && address - reinterpret_cast<std::uintptr_t>(region) < size) {
      fault("a kernel was given a host pointer");
    }
  }
}

}  // namespace fedengine::cuda_host
