#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <fedengine/datasets/arrays.hpp>

// The checked copies that data sets are made of. `name` is the array's, for messages.
namespace fedengine::datasets {

/// The Dataset::sample_shape of these inputs.
Shape sample_shape_of(std::string_view name, const Array& inputs);
/// The type in which they are kept.
inline DType storage_of(const Array& inputs) {
  return inputs.dtype == DType::uint8 ? DType::uint8 : DType::float32;
}

/// Fills `rows`, which is [samples, sample size], with images channels-last.
void copy_inputs(std::string_view name, const Array& inputs, const Tensor& rows);

/// One whole number for each of `samples`, from 0 to below `end`.
std::vector<std::int32_t> whole_numbers(std::string_view name, const Array& array, Index samples,
                                        Index end);

}  // namespace fedengine::datasets
