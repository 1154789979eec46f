#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <fedengine/datasets/dataset.hpp>

namespace fedengine::datasets {

/// Data that come without a test set give up one sample in this many.
inline constexpr Index samples_per_test_sample = 5;

/// An order of the samples that puts the training set first.
struct TestShare {
  std::vector<std::int32_t> order;  ///< Each set keeps the order that its samples had.
  Index train_size = 0;

  std::string note() const;
};

/// Draws 20% of each class, and of each source if `sources` is not empty. The draw depends on
/// nothing else, so every seed is tested on the same samples. A class keeps at least one sample for
/// training in each source. Throws InputError if there are too few to spare any.
TestShare draw_test_share(std::span<const std::int32_t> labels,
                          std::span<const std::int32_t> sources = {});

/// `data`, whose samples are not texts and are not scaled yet, with that share as its test set.
Dataset with_test_share(Dataset data);

}  // namespace fedengine::datasets
