#include <algorithm>

#include <fedengine/kernels/cuda/blas.hpp>
#include <fedengine/kernels/cuda/gemm.cuh>
#include <fedengine/kernels/cuda/gradient.hpp>
#include <fedengine/kernels/linear.hpp>

namespace fedengine::kernels::cuda {
namespace {

void linear_forward(Context& context, const LinearForward& op) {
  const LinearShape& s = op.shape;
  context.blas().multiply(s.clients, s.batch, s.outputs, s.inputs, {{op.x, s.batch * s.inputs}},
                          {op.weight, true}, op.y);
  if (op.bias.data == nullptr && !s.relu) return;
  const MatrixShape shape{s.clients, context.narrow(s.batch), context.narrow(s.outputs)};
  for_each_square(context, StoredMatrices{shape, {op.y, s.batch * s.outputs}, s.outputs},
                  ActivationOutput{shape, op.y, op.bias, s.relu ? Epilogue::relu : Epilogue::none});
}

/// g^T x for a small batch. Traffic on the weights limits it, not arithmetic, so each thread sums
/// its own square, with no barrier to hold up the loads.
struct OuterProducts {
  LinearShape shape;
  const float* g;
  const float* x;

  __device__ Square operator()(Corner at) const {
    Square sum{};
#pragma unroll 2
    for (Index row = at.client * shape.batch; row < (at.client + 1) * shape.batch; ++row) {
      const Quad down = load(g + row * shape.outputs + at.row, shape.outputs - at.row);
      const Quad across = load(x + row * shape.inputs + at.column, shape.inputs - at.column);
#pragma unroll
      for (int i = 0; i < 4; ++i) add(sum[i], across, down[i]);
    }
    return sum;
  }
};

/// Not by cuBLAS, whose one alpha cannot be a rate for each client.
void weight_gradient(Context& context, const LinearBackward& op, const float* g) {
  const LinearShape& s = op.shape;
  const GradientOutput output{{s.clients, context.narrow(s.outputs), context.narrow(s.inputs)},
                              op.d_weight};
  if (s.batch <= tile_depth) {
    for_each_square(context, OuterProducts{s, g, op.x}, output);
    return;
  }
  gemm<Depth::slow, Depth::slow>(
      context, context.narrow(s.batch),
      DenseView({g, context.narrow(s.batch * s.outputs)}, output.shape.rows),
      DenseView({op.x, context.narrow(s.batch * s.inputs)}, output.shape.columns), output);
}

void linear_backward(Context& context, const LinearBackward& op) {
  const LinearShape& s = op.shape;
  const float* g =
      s.relu ? undo_relu(context, s.clients * s.batch * s.outputs, op.y, op.dy) : op.dy;
  // First, because the weights may be their own gradient's target.
  if (op.dx != nullptr) {
    context.blas().multiply(s.clients, s.batch, s.inputs, s.outputs, {{g, s.batch * s.outputs}},
                            {op.weight}, op.dx);
  }
  if (op.d_weight.data != nullptr) weight_gradient(context, op, g);
  bias_gradient(context, s.clients, s.batch, s.outputs, g, op.d_bias);
}

}  // namespace

void provide_linear(Backend& backend, Context& context) {
  provide(backend, context, linear_forward, linear_backward);
}

}  // namespace fedengine::kernels::cuda
