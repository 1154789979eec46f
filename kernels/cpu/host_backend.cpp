#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include <fedengine/kernels/cpu/host_memory.hpp>
#include <fedengine/kernels/cpu_backend.hpp>

namespace fedengine::kernels {
namespace {

// Kernels with copies of their arguments. A replay spares a small step the tape and the tensors'
// bookkeeping, which take as long as its arithmetic.
struct Calls final : Recording {
  struct Call {
    const std::function<void(const void*)>* kernel;
    std::size_t at;  // Of its arguments.
  };

  void replay() override {
    for (const auto [kernel, at] : calls) (*kernel)(&arguments[at]);
  }

  std::vector<Call> calls;
  std::vector<std::max_align_t> arguments;
  bool only_kernels = true;
};

thread_local Calls* recording = nullptr;

void transfer(void* to, const void* from, std::size_t bytes) {
  if (recording != nullptr) recording->only_kernels = false;
  std::memcpy(to, from, bytes);
}

}  // namespace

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
  transfer(device, host, bytes);
}

void HostBackend::download(void* host, const void* device, std::size_t bytes) {
  transfer(host, device, bytes);
}

std::unique_ptr<Recording> HostBackend::record(const std::function<void()>& work) {
  auto made = std::make_unique<Calls>();
  const auto stop = [](Calls* /*calls*/) { recording = nullptr; };
  const std::unique_ptr<Calls, decltype(stop)> meanwhile(recording = made.get());
  work();
  return made->only_kernels ? std::move(made) : nullptr;
}

void HostBackend::launch(const Erased& kernel, const void* arguments, std::size_t bytes) const {
  if (recording == nullptr) return kernel(arguments);
  auto& store = recording->arguments;
  recording->calls.push_back({&kernel, store.size()});
  store.resize(store.size() + bytes / sizeof(std::max_align_t) + 1);
  std::memcpy(&store[recording->calls.back().at], arguments, bytes);
}

}  // namespace fedengine::kernels
