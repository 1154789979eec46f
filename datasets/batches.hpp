#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::datasets {

struct Dataset;

struct Batch {
  Tensor inputs;  ///< Scaled, [rows, sample_shape...].
  Tensor labels;  ///< int32 [rows].
};

/// Some of a data set's samples, a batch at a time and on its device:
///
///     for (auto [x, y] : data.batches(64)) nn::cross_entropy(model(x), y).backward();
class Batches {
 public:
  Batches(const Dataset& data, const std::vector<std::int32_t>& samples, Index batch_size,
          std::optional<Random> augment = {});

  Index size() const { return size_; }
  Batch operator[](Index index) const;

  struct Iterator {
    const Batches* batches;
    Index index;

    Batch operator*() const { return (*batches)[index]; }
    Iterator& operator++() {
      ++index;
      return *this;
    }
    bool operator==(const Iterator&) const = default;
  };
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

 private:
  std::shared_ptr<const Dataset> data_;  // Its own handle, so that a temporary can be looped over.
  Tensor samples_;
  Tensor labels_;             // Those of samples_, uploaded once so that a batch needs no transfer.
  Tensor crops_;              // Likewise, if they are augmented.
  std::vector<Index> steps_;  // Of each batch of texts.
  Index batch_size_;
  Index size_ = 0;
};

}  // namespace fedengine::datasets
