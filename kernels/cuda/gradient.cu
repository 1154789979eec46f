#include <fedengine/kernels/arithmetic.hpp>
#include <fedengine/kernels/cuda/gradient.hpp>
#include <fedengine/kernels/cuda/quad.cuh>
#include <fedengine/kernels/cuda/reduce.cuh>

namespace fedengine::kernels::cuda {

const float* undo_relu(Context& context, Index count, const float* y, const float* dy) {
  float* g = context.scratch(Scratch::gradient, count);
  for_each(context, 1, ceil_div(count, 4), [=] __device__(Index, Index quad) {
    const Index at = 4 * quad;
    const Quad outputs = load(y + at, count - at);
    Quad values = load(dy + at, count - at);
#pragma unroll
    for (int i = 0; i < 4; ++i) ReluGradient{}(values[i], values[i], outputs[i]);
    store(g + at, values, count - at);
  });
  return g;
}

void bias_gradient(Context& context, Index clients, Index rows, Index columns, const float* g,
                   const GradientTarget& target) {
  if (target.data == nullptr) return;
  reduce_axis<float>(
      context, clients, rows, columns,
      [=] __device__(Index client, Index row, Index column) {
        return g[(client * rows + row) * columns + column];
      },
      [=] __device__(Index client, Index column, float sum) { target.put(client, column, sum); });
}

}  // namespace fedengine::kernels::cuda
