#include <fedengine/kernels/cuda/blas.hpp>
#include <fedengine/kernels/cuda/context.hpp>
#include <fedengine/kernels/matmul.hpp>

namespace fedengine::kernels::cuda {
namespace {

void matmul(Context& context, const Matmul& op) {
  context.blas().multiply(op.count, op.rows, op.columns, op.depth,
                          {{op.a.data, op.rows * op.depth}, op.a.transposed},
                          {{op.b.data, op.depth * op.columns}, op.b.transposed}, op.c);
}

}  // namespace

void provide_matmul(Backend& backend, Context& context) { provide(backend, context, matmul); }

}  // namespace fedengine::kernels::cuda
