#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/rows.hpp>
#include <fedengine/kernels/batch.hpp>

namespace fedengine {
namespace {

void check_table(const char* op, const Tensor& table) {
  if (table.rank() != 2 || !table.is_contiguous()) {
    throw InputError(
        fmt::format("{}: wanted a contiguous table [rows, size], got {}", op, table.shape().str()));
  }
}

}  // namespace

Tensor gather_rows(const Tensor& table, const Tensor& indices, float scale, float shift) {
  const Device device = common_device("gather_rows", {&table, &indices});
  check_table("gather_rows", table);
  const bool bytes = table.dtype() == DType::uint8;
  Tensor y = Tensor::empty({indices.numel(), table.size(1)}, device);
  device.run(kernels::GatherRows{
      indices.numel(), table.size(1), bytes ? table.data<std::uint8_t>() : nullptr,
      bytes ? nullptr : table.data(), indices.contiguous().data<std::int32_t>(), scale, shift,
      y.data()});
  return y;
}

void scatter_rows(const Tensor& table, const Tensor& indices, const Tensor& rows) {
  const Device device = common_device("scatter_rows", {&table, &indices, &rows});
  check_table("scatter_rows", table);
  if (const Shape wanted{indices.numel(), table.size(1)}; rows.shape() != wanted) {
    throw InputError(fmt::format("scatter_rows: wanted rows of shape {}, got {}", wanted.str(),
                                 rows.shape().str()));
  }
  device.run(kernels::ScatterRows{indices.numel(), table.size(1), rows.contiguous().data(),
                                  indices.contiguous().data<std::int32_t>(), table.data()});
}

}  // namespace fedengine
