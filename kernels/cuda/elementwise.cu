#include <array>
#include <cstddef>
#include <utility>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/cuda/quad.cuh>
#include <fedengine/kernels/elementwise.hpp>
#include <fedengine/kernels/functors.hpp>

namespace fedengine::kernels::cuda {
namespace {

/// One axis of a Map, and each operand's stride along it.
template <std::size_t operands>
struct Axis {
  Divisor<Index> extent;
  std::array<Index, operands> strides;
};

/// Applies a functor to four neighbours on the last axis.
template <class Functor>
struct MapQuad {
  static constexpr std::size_t operands = Signature<Functor>::operands;

  Functor functor;
  std::array<float*, operands> data;
  Index width;
  std::array<Index, operands> strides;
  int outer_rank;
  std::array<Axis<operands>, max_rank - 1> outer;  ///< Innermost first.

  __device__ void operator()(Index row, Index quad) const {
    apply(row, 4 * quad, std::make_index_sequence<operands>{});
  }

  template <std::size_t... operand>
  __device__ void apply(Index row, Index column, std::index_sequence<operand...> /*all*/) const {
    std::array<float*, operands> at{data[operand] + column * strides[operand]...};
#pragma unroll
    for (int axis = 0; axis < max_rank - 1; ++axis) {
      if (axis == outer_rank) break;
      const auto [rest, index] = outer[axis].extent.divide(row);
      ((at[operand] += index * outer[axis].strides[operand]), ...);
      row = rest;
    }

    // The compiler drops the load of an output that the functor does not read.
    const Index left = width - column;
    std::array<Quad, operands> values{load(at[operand], left, strides[operand])...};
#pragma unroll
    for (int i = 0; i < 4; ++i) functor(values[operand][i]...);
#pragma unroll
    for (std::size_t output = 0; output < Signature<Functor>::outputs; ++output) {
      store(at[output], values[output], left, strides[output]);
    }
  }
};

template <class Functor>
void map(Context& context, const Map<Functor>& op) {
  const int last = op.rank - 1;
  MapQuad<Functor> body{.functor = op.functor, .width = op.shape[last], .outer_rank = last};
  Index rows = 1;
  for (int axis = 0; axis < last; ++axis) {
    body.outer[last - 1 - axis].extent = Divisor<Index>(op.shape[axis]);
    rows *= op.shape[axis];
  }
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    body.data[i] = op.operands[i].data;
    body.strides[i] = op.operands[i].strides[last];
    for (int axis = 0; axis < last; ++axis) {
      body.outer[last - 1 - axis].strides[i] = op.operands[i].strides[axis];
    }
  }
  for_each(context, rows, ceil_div(body.width, 4), body);
}

void copy_bytes(Context& context, const CopyBytes& op) {
  check(
      cudaMemcpyAsync(op.to, op.from, op.bytes, cudaMemcpyDeviceToDevice, context.stream.handle()),
      context.op);
}

void zero_bytes(Context& context, const ZeroBytes& op) {
  check(cudaMemsetAsync(op.to, 0, op.bytes, context.stream.handle()), context.op);
}

}  // namespace

void provide_elementwise(Backend& backend, Context& context) {
  provide(backend, context, copy_bytes, zero_bytes);
  for_each_functor([&](auto functor) { provide(backend, context, &map<decltype(functor)>); });
}

}  // namespace fedengine::kernels::cuda
