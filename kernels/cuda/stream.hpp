#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include <fedengine/kernels/cuda/status.hpp>

namespace fedengine::kernels::cuda {

using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// The one queue on which all of a back end's work runs, and the memory that the work uses.
class Stream {
 public:
  Stream();

  cudaStream_t handle() const { return handle_.get(); }

  /// Null if the device is out of memory.
  void* allocate(std::size_t bytes) const;
  /// Waits for the work that may still use the block.
  void release(void* block) noexcept;
  /// A kernel that went wrong while it ran is reported here.
  void wait() const;

  /// What `work` puts on the stream, as a graph. None of it runs.
  Graph capture(const std::function<void()>& work);
  /// Throws std::logic_error during a capture, which could not replay the action.
  void require_live(std::string_view action) const;

 private:
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
  bool capturing_ = false;
  std::vector<void*> released_during_capture_;
};

}  // namespace fedengine::kernels::cuda
