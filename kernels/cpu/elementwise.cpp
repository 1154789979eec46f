#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/elementwise.hpp>
#include <fedengine/kernels/functors.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/matrix-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

// The compiler vectorises a functor's loop only over adjacent elements, so other operands are
// staged in buffers of this many.
constexpr Index chunk = 256;

template <class Functor, std::size_t... Operand>
HWY_INLINE void loop(const Functor functor, const std::array<float*, sizeof...(Operand)> data,
                     Index count, std::index_sequence<Operand...> /*operands*/) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) functor(data[Operand][i]...);
}

// The offset of row number `row`, counting through the first `outer_axes`.
Index row_offset(const Extents& shape, const Extents& strides, int outer_axes, Index row) {
  Index offset = 0;
  for (int axis = outer_axes - 1; axis > 0; --axis) {
    offset += row % shape[axis] * strides[axis];
    row /= shape[axis];
  }
  return offset + row * strides[0];
}

Index count_rows(const Extents& shape, int outer_axes) {
  Index rows = 1;
  for (int axis = 0; axis < outer_axes; ++axis) rows *= shape[axis];
  return rows;
}

// Elements `begin` to `end` of one row along the last axis.
template <class Functor>
void map_row(const Map<Functor>& op, Index row, Index begin, Index end) {
  constexpr std::size_t operands = Signature<Functor>::operands;
  const int last = op.rank - 1;
  alignas(64) float staged[operands][chunk];
  std::array<float*, operands> start;
  for (std::size_t j = 0; j < operands; ++j) {
    const Strided& operand = op.operands[j];
    start[j] = operand.data + row_offset(op.shape, operand.strides, last, row);
    for (Index i = 0; operand.strides[last] == 0 && i < std::min(chunk, end - begin); i += lanes) {
      store(splat(*start[j]), staged[j] + i);
    }
  }
  for (Index first = begin; first < end; first += chunk) {
    const Index count = std::min(chunk, end - first);
    std::array<float*, operands> data;
    for (std::size_t j = 0; j < operands; ++j) {
      const Index stride = op.operands[j].strides[last];
      data[j] = stride == 1 ? start[j] + first : staged[j];
      for (Index i = 0; stride > 1 && i < count; ++i) staged[j][i] = start[j][(first + i) * stride];
    }
    loop(op.functor, data, count, std::make_index_sequence<operands>());
    for (std::size_t j = 0; j < Signature<Functor>::outputs; ++j) {
      const Index stride = op.operands[j].strides[last];
      for (Index i = 0; stride != 1 && i < count; ++i)
        start[j][(first + i) * stride] = staged[j][i];
    }
  }
}

// A copy that swaps the last two axes, as between channels-last and Flatten's order.
bool copied_as_transpose(const Map<Identity>& op) {
  const int last = op.rank - 1;
  const auto& [to, from] = op.operands;
  if (last == 0 || to.strides[last] != 1 || from.strides[last] <= 1 ||
      from.strides[last - 1] != 1) {
    return false;
  }
  for (Index plane = 0; plane < count_rows(op.shape, last - 1); ++plane) {
    transpose(from.data + row_offset(op.shape, from.strides, last - 1, plane), from.strides[last],
              op.shape[last], op.shape[last - 1],
              to.data + row_offset(op.shape, to.strides, last - 1, plane), to.strides[last - 1],
              op.shape[last]);
  }
  return true;
}

template <class Functor>
void map(const Map<Functor>& op) {
  if constexpr (std::is_same_v<Functor, Identity>) {
    if (copied_as_transpose(op)) return;
  }
  constexpr Index piece = 64 * chunk;
  const Index length = op.shape[op.rank - 1];
  const Index rows = count_rows(op.shape, op.rank - 1);
  const Index pieces = ceil_div(length, piece);
  parallel_ranges(rows * pieces, rows * length / 2, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      const Index row = pieces == 1 ? tile : tile / pieces;
      const Index first = (tile - row * pieces) * piece;
      map_row(op, row, first, std::min(length, first + piece));
    }
  });
}

}  // namespace

void provide_elementwise(Backend& backend) {
  for_each_functor([&]<class Functor>(Functor) { backend.provide<Map<Functor>>(map<Functor>); });
  backend.provide<CopyBytes>([](const CopyBytes& op) { std::memcpy(op.to, op.from, op.bytes); });
  backend.provide<ZeroBytes>([](const ZeroBytes& op) { std::memset(op.to, 0, op.bytes); });
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
