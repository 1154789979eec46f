#include <cmath>
#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/fixed_point.hpp>

namespace fedengine::kernels::cuda {
namespace {

void add_fixed_point(Context& context, const AddFixedPoint& op) {
  for_each(context, 1, op.size, [op] __device__(Index, Index i) {
    // Faults are noted in a second pass, because a store here would keep the loads from
    // overlapping.
    std::int64_t sum = op.sum[i];
    bool sound = true;
#pragma unroll 8
    for (Index client = 0; client < op.clients; ++client) {
      const float value = op.values.of(client)[i];
      const bool fits = fabsf(value) < fixed_point_limit;
      const double term = double{op.weights[client]} * value * fixed_point_one;
      sum += fits ? llrint(term) : 0;
      sound = sound && fits;
    }
    op.sum[i] = sum;
    if (sound) return;
    for (Index client = 0; client < op.clients; ++client) {
      // Threads that meet here all write the same value.
      if (!(fabsf(op.values.of(client)[i]) < fixed_point_limit)) op.faults[client] = 1;
    }
  });
}

void merge_fixed_point(Context& context, const MergeFixedPoint& op) {
  for_each(context, 1, op.size, [op] __device__(Index, Index i) { op.sum[i] += op.other[i]; });
}

void read_fixed_point(Context& context, const ReadFixedPoint& op) {
  for_each(context, 1, op.size, [op] __device__(Index, Index i) {
    op.y[i] = static_cast<float>(static_cast<double>(op.sum[i]) / fixed_point_one);
  });
}

}  // namespace

void provide_fixed_point(Backend& backend, Context& context) {
  provide(backend, context, add_fixed_point, merge_fixed_point, read_fixed_point);
}

}  // namespace fedengine::kernels::cuda
