#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include <fedengine/kernels/cuda/stream.hpp>

namespace fedengine::kernels::cuda {

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  handle_.reset(stream);
}

void* Stream::allocate(std::size_t bytes) const {
  require_live("allocate");
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status, "allocating memory");
  return block;
}

void Stream::release(void* block) noexcept {
  if (capturing_) {
    released_during_capture_.push_back(block);
    return;
  }
  // A kernel's fault stays with the context, so the next checked call reports it.
  cudaStreamSynchronize(handle());
  cudaFree(block);
}

void Stream::wait() const { check(cudaStreamSynchronize(handle()), "an earlier kernel"); }

Graph Stream::capture(const std::function<void()>& work) {
  constexpr std::string_view doing = "recording kernels";
  require_live("record");
  // Thread-local, so that another library's CUDA calls on other threads stay legal.
  check(cudaStreamBeginCapture(handle(), cudaStreamCaptureModeThreadLocal), doing);
  capturing_ = true;
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }

  cudaGraph_t nodes = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(handle(), &nodes);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(nodes);
  capturing_ = false;
  for (void* block : std::exchange(released_during_capture_, {})) release(block);
  if (failure) std::rethrow_exception(failure);
  check(ended, doing);

  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, nodes, 0), doing);
  return Graph(graph);
}

void Stream::require_live(std::string_view action) const {
  if (capturing_) {
    throw std::logic_error("cannot " + std::string(action) + " while kernels are being recorded");
  }
}

}  // namespace fedengine::kernels::cuda
