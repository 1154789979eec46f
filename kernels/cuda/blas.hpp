#pragma once

#include <memory>

#include <fedengine/kernels/common.hpp>
#include <fedengine/kernels/cuda/context.hpp>

struct cublasContext;  // NOLINT(readability-identifier-naming): spares kernels cuBLAS's headers.

namespace fedengine::kernels::cuda {

/// Matrix products by cuBLAS.
class Blas {
 public:
  /// Matrices stored by rows or, if `transposed`, by columns.
  struct Operand {
    PerClient matrices;
    bool transposed = false;
  };

  explicit Blas(Context& context);

  /// c [count, rows, columns] = a [count, rows, depth] times b [count, depth, columns]. A stride
  /// of zero shares one b among all, if a is dense and stored by rows.
  void multiply(Index count, Index rows, Index columns, Index depth, Operand a, Operand b,
                float* c) const;

 private:
  Context* context_;
  std::shared_ptr<void> workspace_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace fedengine::kernels::cuda
