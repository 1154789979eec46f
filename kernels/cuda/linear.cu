#include <algorithm>

#include <fedengine/kernels/cuda/blas.hpp>
#include <fedengine/kernels/cuda/gemm.cuh>
#include <fedengine/kernels/cuda/gradient.hpp>
#include <fedengine/kernels/cuda/linear.hpp>

namespace fedengine::kernels::cuda {
namespace {

/// g^T x for a small batch. Traffic on the weights limits it, not arithmetic, so each thread asks
/// for its own square first, and sums its gradient meanwhile.
template <bool in_quads>
struct OuterProducts {
  LinearBackward op;
  ParameterOutput output;

  __device__ void operator()(Corner at) const {
    const LinearShape& s = op.shape;
    const bool is_bias = output.is_bias(at);
    const Square before = is_bias ? Square{} : output.weight.fetch<in_quads>(at);
    const Quad ones{{1, 1, 1, 1}};
    Square sum{};
#pragma unroll 2
    for (Index row = at.client * s.batch; row < (at.client + 1) * s.batch; ++row) {
      const Index unit = row * s.outputs + at.row;
      const Index input = row * s.inputs + at.column;
      Quad g = load<in_quads>(op.dy + unit, s.outputs - at.row);
      const Quad y = s.relu ? load<in_quads>(op.y + unit, s.outputs - at.row) : ones;
      const Quad x = is_bias ? ones : load<in_quads>(op.x + input, s.inputs - at.column);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        ReluGradient{}(g[i], g[i], y[i]);
        add(sum[i], x, g[i]);
      }
    }
    if (is_bias) return output(at, sum);
    output.weight.finish(at, before, sum);
  }
};

bool has_small_batch(const LinearShape& s) { return s.batch <= tile_depth; }

/// Not by cuBLAS, whose one alpha cannot be a rate for each client.
void parameter_gradients(Context& context, const LinearBackward& op) {
  const LinearShape& s = op.shape;
  const MatrixShape weight{s.clients, context.narrow(s.outputs), context.narrow(s.inputs)};
  const ParameterOutput output({weight, op.d_weight}, op.d_bias);
  const DenseView g({op.dy, context.narrow(s.batch * s.outputs)}, weight.rows);
  const DenseView x({op.x, context.narrow(s.batch * s.inputs)}, weight.columns);
  if (!has_small_batch(s)) {
    gemm<Depth::slow, Depth::slow>(context, context.narrow(s.batch), g, x, output);
  } else if (g.in_quads && x.in_quads && (!s.relu || is_aligned(op.y)) &&
             lies_in_quads({op.d_weight.data, op.d_weight.stride}, s.inputs)) {
    for_each_corner(context, output.shape, OuterProducts<true>{op, output});
  } else {
    for_each_corner(context, output.shape, OuterProducts<false>{op, output});
  }
}

}  // namespace

void linear_forward(Context& context, const LinearForward& op) {
  const LinearShape& s = op.shape;
  context.blas().multiply(s.clients, s.batch, s.outputs, s.inputs, {{op.x, s.batch * s.inputs}},
                          {op.weight, true}, op.y);
  if (op.bias.data == nullptr && !s.relu) return;
  const MatrixShape shape{s.clients, context.narrow(s.batch), context.narrow(s.outputs)};
  for_each_square(context, StoredMatrices{shape, {op.y, s.batch * s.outputs}, s.outputs},
                  ActivationOutput{shape, op.y, op.bias, s.relu ? Epilogue::relu : Epilogue::none});
}

void linear_backward(Context& context, const LinearBackward& asked) {
  LinearBackward op = asked;
  LinearShape& s = op.shape;
  // Only OuterProducts can undo the ReLU as it reads.
  if (s.relu && (op.dx != nullptr || op.d_weight.data == nullptr || !has_small_batch(s))) {
    op.dy = undo_relu(context, s.clients * s.batch * s.outputs, op.y, op.dy);
    s.relu = false;
  }
  // First, because the weights may be their own gradient's target.
  if (op.dx != nullptr) {
    context.blas().multiply(s.clients, s.batch, s.inputs, s.outputs, {{op.dy, s.batch * s.outputs}},
                            {op.weight}, op.dx);
  }
  if (op.d_weight.data != nullptr) {
    parameter_gradients(context, op);
  } else {
    bias_gradient(context, s.clients, s.batch, s.outputs, op.dy, op.d_bias);
  }
}

void provide_linear(Backend& backend, Context& context) {
  provide(backend, context, linear_forward, linear_backward);
}

}  // namespace fedengine::kernels::cuda
