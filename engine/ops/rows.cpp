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
  check_table("gather_rows", table.rank() == 2 ? table.detach().narrow(0, 0, 1) : table);
  const bool bytes = table.dtype() == DType::uint8;
  Tensor y = Tensor::empty({indices.numel(), table.size(1)}, device);
  device.run(kernels::GatherRows{
      indices.numel(), table.size(1), table.strides()[0],
      bytes ? table.data<std::uint8_t>() : nullptr, bytes ? nullptr : table.data(),
      indices.contiguous().data<std::int32_t>(), scale, shift, y.data()});
  return y;
}

Tensor gather_crops(const Tensor& images, const Tensor& indices, const Tensor& crops, float scale,
                    float shift) {
  const Device device = common_device("gather_crops", {&images, &indices, &crops});
  if (images.rank() != 4 || !images.is_contiguous() || crops.numel() != indices.numel()) {
    throw InputError(fmt::format(
        "gather_crops: wanted contiguous images [rows, height, width, channels] and {} crops, got "
        "{} and {}",
        indices.numel(), images.shape().str(), crops.numel()));
  }
  const bool bytes = images.dtype() == DType::uint8;
  Tensor y = Tensor::empty(Shape{indices.numel()} + images.shape().without(0), device);
  device.run(kernels::GatherCrops{indices.numel(), images.size(1), images.size(2), images.size(3),
                                  bytes ? images.data<std::uint8_t>() : nullptr,
                                  bytes ? nullptr : images.data(),
                                  indices.contiguous().data<std::int32_t>(),
                                  crops.contiguous().data<std::int32_t>(), scale, shift, y.data()});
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

void copy_rows(std::span<const Tensor> from, std::span<const Tensor> to) {
  if (from.size() != to.size() || to.empty()) {
    throw InputError(fmt::format("copy_rows: got {} rows for {} places", from.size(), to.size()));
  }
  const Device device = to.front().device();
  const Index size = to.front().numel();
  std::vector<kernels::RowCopy> rows;
  for (std::size_t i = 0; i < to.size(); ++i) {
    common_device("copy_rows", {&to.front(), &from[i], &to[i]});
    for (const Tensor* row : {&from[i], &to[i]}) {
      if (!row->defined() || (row->numel() == size && row->is_contiguous())) continue;
      throw InputError(fmt::format("copy_rows: wanted {} contiguous elements, got shape {}", size,
                                   row->shape().str()));
    }
    rows.push_back({from[i].data_or_null(), to[i].data()});
  }
  const auto bytes = std::as_bytes(std::span(rows));
  const Tensor list = Tensor::empty({std::ssize(bytes)}, device, DType::uint8);
  list.upload(bytes);
  device.run(kernels::CopyRows{std::ssize(rows), size,
                               reinterpret_cast<const kernels::RowCopy*>(list.bytes())});
}

}  // namespace fedengine
