#include <algorithm>
#include <string>

#include <fedengine/kernels/cuda/blas.hpp>
#include <fedengine/kernels/cuda/context.hpp>
#include <fedengine/kernels/cuda/cudnn.hpp>

namespace fedengine::kernels::cuda {

Context::Context(const CudaOptions& wanted) : card(find_card()), options(wanted) {
  if (!card.has_tf32()) options.precision = Precision::fp32;
}

Context::~Context() { cudaStreamSynchronize(stream.handle()); }

Blas& Context::blas() {
  if (!blas_) blas_ = std::make_unique<Blas>(*this);
  return *blas_;
}

Cudnn& Context::cudnn() {
  if (!cudnn_) cudnn_ = std::make_unique<Cudnn>(*this);
  return *cudnn_;
}

int Context::narrow(Index size) const {
  constexpr Index limit = Index{1} << 30;  // Leaves room in an int for padding and rounding up.
  if (size > limit) {
    fail(op, "one array has " + std::to_string(size) + " elements, and the limit is " +
                 std::to_string(limit) + "; use a smaller batch");
  }
  return static_cast<int>(size);
}

void* Context::reserve(Scratch which, std::size_t bytes) {
  Block& block = workspace_.at(static_cast<std::size_t>(which));
  if (bytes > block.bytes) {
    stream.require_live("grow scratch memory");
    // Growing by at least half bounds what recordings keep alive of the smaller arrays.
    bytes = std::max(bytes, block.bytes + block.bytes / 2);
    block = {};
    void* memory = stream.allocate(bytes);
    if (memory == nullptr) {
      fail(op, "out of memory for " + std::to_string(bytes) + " bytes of scratch space");
    }
    block = {{memory, [this](void* unused) { stream.release(unused); }}, bytes};
  }
  return block.memory.get();
}

}  // namespace fedengine::kernels::cuda
