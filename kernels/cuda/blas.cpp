#include <cublas_v2.h>

#include <cstddef>
#include <string>
#include <string_view>

#include <fedengine/kernels/cuda/blas.hpp>

namespace fedengine::kernels::cuda {
namespace {

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(doing, std::string("cuBLAS says: ") + cublasGetStatusString(status));
}

}  // namespace

Blas::Blas(Context& context) : context_(&context) {
  constexpr std::string_view doing = "starting cuBLAS";
  // With a workspace of ours, of the size that its manual advises, cuBLAS never allocates.
  const std::size_t bytes = std::size_t{context.card.major >= 9 ? 32U : 4U} << 20;
  void* memory = context.stream.allocate(bytes);
  if (memory == nullptr) fail(doing, "out of memory");
  workspace_.reset(memory, [&context](void* unused) { context.stream.release(unused); });

  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), doing);
  handle_.reset(handle, cublasDestroy);
  // In this order, because setting the stream resets the workspace.
  check(cublasSetStream(handle, context.stream.handle()), doing);
  check(cublasSetWorkspace(handle, memory, bytes), doing);
}

void Blas::multiply(Index count, Index rows, Index columns, Index depth, Operand a, Operand b,
                    float* c) const {
  // cuBLAS promises nothing for a stride of zero, so a shared b makes one tall product.
  if (count == 1 || b.matrices.stride == 0) {
    rows *= count;
    count = 1;
    a.matrices.stride = rows * depth;
    b.matrices.stride = depth * columns;
  }
  const int m = context_->narrow(rows);
  const int n = context_->narrow(columns);
  const int k = context_->narrow(depth);
  const float one = 1;
  const float zero = 0;
  const bool tf32 = context_->options.precision == Precision::tf32;
  // cuBLAS stores by columns, so it sees each matrix transposed, and c^T = b^T a^T.
  check(cublasGemmStridedBatchedEx(
            handle_.get(), b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
            a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, n, m, k, &one,               //
            b.matrices.data, CUDA_R_32F, b.transposed ? k : n, b.matrices.stride,  //
            a.matrices.data, CUDA_R_32F, a.transposed ? m : k, a.matrices.stride,  //
            &zero, c, CUDA_R_32F, n, rows * columns, context_->narrow(count),
            tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        context_->op);
}

}  // namespace fedengine::kernels::cuda
