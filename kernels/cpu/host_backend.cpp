#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include <fedengine/kernels/cpu/host_memory.hpp>
#include <fedengine/kernels/cpu_backend.hpp>

namespace fedengine::kernels {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

void* cpu::allocate_host(std::size_t bytes) {
  const bool large = bytes >= huge_page;
  void* block = nullptr;
  if (posix_memalign(&block, large ? huge_page : cache_line, bytes) != 0) return nullptr;
  // A step walks all of a model's weights, which on small pages would overflow the TLB.
  if (large) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

void cpu::release_host(void* block) noexcept {
  // malloc would keep the pages, although blocks aligned like these seldom fit its gaps again.
  const std::size_t bytes = malloc_usable_size(block);
  if (bytes >= huge_page) madvise(block, bytes / huge_page * huge_page, MADV_DONTNEED);
  std::free(block);
}

std::size_t HostBackend::total_memory() const {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE));
}

void* HostBackend::allocate(std::size_t bytes) { return cpu::allocate_host(bytes); }

void HostBackend::release(void* block) noexcept { cpu::release_host(block); }

void HostBackend::upload(void* device, const void* host, std::size_t bytes) {
  std::memcpy(device, host, bytes);
}

void HostBackend::download(void* host, const void* device, std::size_t bytes) {
  std::memcpy(host, device, bytes);
}

}  // namespace fedengine::kernels
