#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <vector>

#include <fedengine/kernels/cuda/status.hpp>
#include <fedengine/kernels/cuda/stream.hpp>

namespace fedengine::kernels::cuda {

/// Uploads through pinned memory, since a copy from ordinary memory may wait for the stream. It
/// waits only when more than max_pages are still on their way.
class Staging {
 public:
  static constexpr std::size_t page_bytes = std::size_t{4} << 20;
  static constexpr std::size_t max_pages = 64;

  explicit Staging(Stream& stream) : stream_(&stream) {}

  void upload(void* device, const void* host, std::size_t bytes);
  /// Call after a wait, so that every round fills the same pages in the same way.
  void rewind() { used_ = 0; }

 private:
  struct Page {
    Owned<std::byte*, cudaFreeHost> memory;
    Owned<cudaEvent_t, cudaEventDestroy> sent;
  };

  void turn_page();
  void add_page();

  Stream* stream_;
  std::vector<Page> pages_;  ///< Oldest first; the last is being filled.
  std::size_t used_ = 0;
};

}  // namespace fedengine::kernels::cuda
