#include <cublas_v2.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

#include <fedengine/tests/cuda/host/gpu.hpp>

// The calls of cuBLAS that the back end makes, after its manual. Matrices are stored by columns.

struct cublasContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

using namespace fedengine::cuda_host;

namespace {

/// A batch of matrices as stored, before any transposition.
struct Batch {
  const void* data;
  std::ptrdiff_t rows, columns, leading_dimension, stride;

  bool is_legal() const { return leading_dimension >= std::max<std::ptrdiff_t>(1, rows); }
  std::ptrdiff_t span() const { return (columns - 1) * leading_dimension + rows; }

  const float* matrix(int i) const {
    const float* first = static_cast<const float*>(data) + i * stride;
    require_on_device(first, static_cast<std::size_t>(span()) * sizeof(float), "a cuBLAS matrix");
    return first;
  }

  /// A dense copy of matrix i, by columns or else by rows.
  std::vector<float> copy(int i, bool by_columns, bool tf32) const {
    const float* first = matrix(i);
    std::vector<float> dense(static_cast<std::size_t>(rows * columns));
    for (std::ptrdiff_t column = 0; column < columns; ++column) {
      for (std::ptrdiff_t row = 0; row < rows; ++row) {
        const float value = first[row + column * leading_dimension];
        dense[by_columns ? row + column * rows : row * columns + column] =
            tf32 ? to_tf32(value) : value;
      }
    }
    return dense;
  }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE
             ? "an unsupported value or parameter was passed to the function"
             : "the function failed to launch on the GPU";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (refused_during_capture()) return CUBLAS_STATUS_NOT_INITIALIZED;
  ++counters().allocations;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream};  // This forgets the workspace.
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  *handle = {handle->stream, workspace, bytes};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
    const void* alpha, const void* a_data, cudaDataType a_type, int lda, long long a_stride,
    const void* b_data, cudaDataType b_type, int ldb, long long b_stride, const void* beta,
    void* c_data, cudaDataType c_type, int ldc, long long c_stride, int count,
    cublasComputeType_t compute_type, cublasGemmAlgo_t /*algorithm*/) {
  const bool a_plain = op_a == CUBLAS_OP_N;
  const bool b_plain = op_b == CUBLAS_OP_N;
  const Batch a{a_data, a_plain ? m : k, a_plain ? k : m, lda, a_stride};
  const Batch b{b_data, b_plain ? k : n, b_plain ? n : k, ldb, b_stride};
  const Batch c{c_data, m, n, ldc, c_stride};
  if (std::min({m, n, k, count}) < 0 || !a.is_legal() || !b.is_legal() || !c.is_legal()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool tf32 = compute_type == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (a_type != CUDA_R_32F || b_type != CUDA_R_32F || c_type != CUDA_R_32F ||
      (!tf32 && compute_type != CUBLAS_COMPUTE_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (a_stride == 0 || b_stride == 0 || c_stride == 0) fault("a cuBLAS stride is zero");
  if (count > 1 && c_stride < c.span()) fault("cuBLAS's results overlap");
  if (handle->workspace == nullptr) fault("without a workspace, cuBLAS allocates as it likes");

  // The scalars are on the host, and are read now.
  const auto work = [=, library = *handle, scale = *static_cast<const float*>(alpha),
                     keep = *static_cast<const float*>(beta)] {
    require_on_device(library.workspace, library.workspace_bytes, "cuBLAS's workspace");
    for (int i = 0; i < count; ++i) {
      const std::vector<float> rows = a.copy(i, !a_plain, tf32);
      const std::vector<float> columns = b.copy(i, b_plain, tf32);
      auto* result = const_cast<float*>(c.matrix(i));
      for (std::ptrdiff_t column = 0; column < n; ++column) {
        for (std::ptrdiff_t row = 0; row < m; ++row) {
          const auto terms = rows.begin() + row * k;
          const float sum =
              std::transform_reduce(terms, terms + k, columns.begin() + column * k, 0.0F);
          float& to = result[row + column * ldc];
          to = scale * sum + (keep == 0 ? 0.0F : keep * to);
        }
      }
    }
  };
  return enqueue(handle->stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                      : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
