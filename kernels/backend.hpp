#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace fedengine::kernels {

/// Kernels that were recorded once and can be launched again with the same arguments.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

/// A device's memory and kernels.
///
/// A kernel's arguments are a plain struct with a `name`, declared in its family's header. Their
/// pointers are into this device's memory and need only the alignment of their type. Unless a
/// struct says otherwise, its sizes are positive, its outputs are written in full whatever they
/// held, and NaN in gives NaN out. Work runs in the order of the calls, perhaps after they return.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// For people: "CPU (AVX-512)", "NVIDIA H100 (TF32)".
  virtual std::string description() const = 0;

  /// True if kernels finish before they return, in memory that the host can read, and several
  /// threads may call them at once. Other devices are driven by one thread at a time.
  virtual bool is_host() const = 0;
  virtual std::size_t total_memory() const = 0;

  /// Aligned to at least 64 bytes; null if the device is out of memory.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Safe while earlier kernels that use the block are still running.
  virtual void release(void* block) noexcept = 0;

  /// Does not wait for earlier kernels. `host` may be reused as soon as this returns.
  virtual void upload(void* device, const void* host, std::size_t bytes) = 0;
  /// Waits for earlier kernels.
  virtual void download(void* host, const void* device, std::size_t bytes) = 0;

  /// Records the kernels that `work` launches, without running them. The same work must have run
  /// once before, and may not allocate, upload or download. A host gives null if it does.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& /*work*/) {
    throw std::logic_error(description() + " cannot record kernels");
  }

  template <class Arguments>
  void run(const Arguments& arguments) const {
    constexpr std::uint64_t key = hash(Arguments::name);
    const auto found = kernels_.find(key);
    if (found == kernels_.end()) {
      throw std::logic_error(description() + " has no kernel " + std::string(Arguments::name));
    }
    static_assert(std::is_trivially_copyable_v<Arguments>);
    if constexpr (requires { Arguments::is_query; }) {
      found->second(&arguments);
    } else {
      launch(found->second, &arguments, sizeof arguments);
    }
  }

  /// Makes `kernel(arguments)` this device's implementation of `Arguments`.
  template <class Arguments, class Kernel>
  void provide(Kernel kernel) {
    auto erased = [kernel](const void* arguments) {
      kernel(*static_cast<const Arguments*>(arguments));
    };
    if (!kernels_.emplace(hash(Arguments::name), erased).second) {
      throw std::logic_error("two kernels are named " + std::string(Arguments::name));
    }
  }

 protected:
  using Erased = std::function<void(const void*)>;
  /// Where a host can note a kernel down instead of calling it.
  virtual void launch(const Erased& kernel, const void* arguments, std::size_t /*bytes*/) const {
    kernel(arguments);
  }

 private:
  // Keyed by name (FNV-1a) because a type's identity does not carry into a loaded module.
  static constexpr std::uint64_t hash(std::string_view name) {
    std::uint64_t value = 0xcbf29ce484222325;
    for (const char letter : name) {
      value = (value ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
    return value;
  }

  std::unordered_map<std::uint64_t, Erased> kernels_;
};

}  // namespace fedengine::kernels
