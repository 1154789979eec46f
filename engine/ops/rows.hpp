#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

// Rows in and out of a table [rows, size], by int32 indices that the caller keeps below `rows`. A
// negative index marks padding. None is recorded on the tape.

/// [indices, size]: scale * table[index] + shift, or zeros for padding. The table is uint8 or
/// float32, and may be the first columns of a wider one.
Tensor gather_rows(const Tensor& table, const Tensor& indices, float scale = 1, float shift = 0);

/// The same for a table of images [rows, height, width, channels], each seen through the
/// kernels::Crop that the int32 `crops` numbers.
Tensor gather_crops(const Tensor& images, const Tensor& indices, const Tensor& crops,
                    float scale = 1, float shift = 0);

/// table[indices[i]] = rows[i], for distinct indices.
void scatter_rows(const Tensor& table, const Tensor& indices, const Tensor& rows);

/// to[i] = from[i], or zeros where that is undefined, in one kernel however many there are. All are
/// contiguous and of one size.
void copy_rows(std::span<const Tensor> from, std::span<const Tensor> to);

}  // namespace fedengine
