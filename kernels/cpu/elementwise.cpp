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

// The compiler vectorises a functor's loop over adjacent elements. Inputs at the end of its list
// may instead be constant along the row, as a learning rate is. Any other operand is staged in a
// buffer of this many.
constexpr Index chunk = 512;

template <class Functor, std::size_t Operands, std::size_t... Array, std::size_t... Constant>
HWY_INLINE void loop(const Functor functor, const std::array<float*, Operands> data, Index count,
                     std::index_sequence<Array...> /*arrays*/,
                     std::index_sequence<Constant...> /*constants*/) {
  [[maybe_unused]] const std::array<float, sizeof...(Constant)> constants{
      *data[sizeof...(Array) + Constant]...};
#pragma omp simd
  for (Index i = 0; i < count; ++i) functor(data[Array][i]..., constants[Constant]...);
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
  constexpr std::size_t outputs = Signature<Functor>::outputs;
  std::array<float*, operands> start;
  std::size_t arrays = outputs;
  for (std::size_t j = 0; j < operands; ++j) {
    start[j] = op.operands[j].data + row_offset(op.shape, op.operands[j].strides, last, row);
    if (op.operands[j].strides[last] != 0) arrays = std::max(arrays, j + 1);
  }

  alignas(64) float staged[operands][chunk];
  for (Index first = begin; first < end; first += chunk) {
    const Index count = std::min(chunk, end - first);
    std::array<float*, operands> data = start;
    for (std::size_t j = 0; j < arrays; ++j) {
      const Index stride = op.operands[j].strides[last];
      data[j] = stride == 1 ? start[j] + first : staged[j];
      if (stride == 0) std::fill_n(staged[j], count, *start[j]);
      for (Index i = 0; stride > 1 && i < count; ++i) staged[j][i] = start[j][(first + i) * stride];
    }
    with_constant<operands - outputs + 1>(
        static_cast<Index>(arrays - outputs + 1), [&](auto more) HWY_ATTR {
          constexpr std::size_t varying = outputs + more() - 1;
          loop(op.functor, data, count, std::make_index_sequence<varying>(),
               std::make_index_sequence<operands - varying>());
        });
    for (std::size_t j = 0; j < outputs; ++j) {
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
