#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include <fedengine/kernels/cuda/staging.hpp>

namespace fedengine::kernels::cuda {

constexpr std::string_view doing = "an upload";

void Staging::upload(void* device, const void* host, std::size_t bytes) {
  stream_->require_live("upload");
  if (pages_.empty()) add_page();
  for (std::size_t done = 0; done < bytes;) {
    if (used_ == page_bytes) turn_page();
    const std::size_t piece = std::min(bytes - done, page_bytes - used_);
    std::byte* pinned = pages_.back().memory.get() + used_;
    std::memcpy(pinned, static_cast<const std::byte*>(host) + done, piece);
    check(cudaMemcpyAsync(static_cast<std::byte*>(device) + done, pinned, piece,
                          cudaMemcpyHostToDevice, stream_->handle()),
          doing);
    used_ += piece;
    done += piece;
  }
}

void Staging::turn_page() {
  check(cudaEventRecord(pages_.back().sent.get(), stream_->handle()), doing);
  cudaEvent_t oldest = pages_.front().sent.get();
  const bool busy = cudaEventQuery(oldest) != cudaSuccess;
  if (busy && pages_.size() < max_pages) {
    add_page();
  } else {
    if (busy) check(cudaEventSynchronize(oldest), doing);
    std::ranges::rotate(pages_, pages_.begin() + 1);
  }
  used_ = 0;
}

void Staging::add_page() {
  Page page;
  void* memory = nullptr;
  check(cudaMallocHost(&memory, page_bytes), "pinning host memory");
  page.memory.reset(static_cast<std::byte*>(memory));
  cudaEvent_t sent = nullptr;
  check(cudaEventCreateWithFlags(&sent, cudaEventDisableTiming), doing);
  page.sent.reset(sent);
  pages_.push_back(std::move(page));
}

}  // namespace fedengine::kernels::cuda
