#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::datasets {

/// What a stored value x becomes on its way into a batch: scale * x + shift.
struct Scaling {
  float scale = 1;
  float shift = 0;
};

/// Labelled samples, numbered through the training set and on through the test set. They stay as
/// they were read, usually as bytes, and are scaled as each batch is gathered.
struct Dataset {
  std::string name;
  Shape sample_shape;  ///< PyTorch's: [channels, height, width] for an image.
  Tensor inputs;       ///< uint8 or float32 [samples, sample_shape.numel()]; images channels-last.
  Tensor labels;       ///< int32 [samples], each below `classes`.
  Index train_size = 0;
  Index classes = 0;
  Scaling scaling;

  Index size() const { return labels.numel(); }

  /// The same data on `device`.
  Dataset to(Device device) const;

  /// The scaled inputs [samples, sample_shape...] of the int32 `samples`, zero for a negative one.
  Tensor gather(const Tensor& samples) const;
};

}  // namespace fedengine::datasets
