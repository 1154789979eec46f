#include <cstdint>

#include <fedengine/kernels/cuda/reduce.cuh>
#include <fedengine/kernels/reduce.hpp>

namespace fedengine::kernels::cuda {
namespace {

void reduce_sum(Context& context, const Reduce& op) {
  reduce_axis<float>(
      context, op.outer, op.extent, op.inner,
      [op] __device__(Index outer, Index i, Index inner) {
        const float value = op.x.of(outer)[i * op.inner + inner];
        return op.reduction == Reduction::sum_of_squares ? value * value : value;
      },
      [op] __device__(Index outer, Index inner, float sum) {
        op.y[outer * op.inner + inner] = sum;
      });
}

void reduce_max(Context& context, const Reduce& op) {
  reduce_axis<Candidate>(
      context, op.outer, op.extent, op.inner,
      [op] __device__(Index outer, Index i, Index inner) {
        return Candidate{op.x.of(outer)[i * op.inner + inner], static_cast<std::int32_t>(i)};
      },
      [op] __device__(Index outer, Index inner, Candidate best) {
        op.y[outer * op.inner + inner] = best.value;
        if (op.where != nullptr) op.where[outer * op.inner + inner] = best.where;
      });
}

void reduce(Context& context, const Reduce& op) {
  (op.reduction == Reduction::max ? reduce_max : reduce_sum)(context, op);
}

void batch_mean(Context& context, const BatchMean& op) {
  warp_per_row(context, op.clients * op.inner, [op] __device__(Index at) {
    const Index client = at / op.inner;
    const Index rows = op.rows[client];
    const float* column = op.values + client * op.batch * op.inner + at % op.inner;
    const float sum = warp_reduce(rows, [&](Index i) { return column[i * op.inner]; });
    if (lane() == 0) op.mean[at] = rows > 0 ? sum / static_cast<float>(rows) : 0.0F;
  });
}

void batch_mean_backward(Context& context, const BatchMeanBackward& op) {
  for_each(context, op.clients * op.batch, op.inner, [op] __device__(Index row, Index j) {
    const Index client = row / op.batch;
    const Index rows = op.rows[client];
    op.d_values[row * op.inner + j] =
        row % op.batch < rows ? op.d_mean[client * op.inner + j] / static_cast<float>(rows) : 0.0F;
  });
}

}  // namespace

void provide_reduce(Backend& backend, Context& context) {
  provide(backend, context, reduce, batch_mean, batch_mean_backward);
}

}  // namespace fedengine::kernels::cuda
