#pragma once

#include <algorithm>

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// The memory that a tensor spans, in bytes: a stretch for each index of its first axis.
class Extent {
 public:
  explicit Extent(const Tensor& tensor)
      : storage_(&tensor.storage()), first_(tensor.bytes() - storage_->data()), end_(first_) {
    const auto element = static_cast<Index>(size_of(tensor.dtype()));
    end_ += element;
    for (int axis = 1; axis < tensor.rank(); ++axis) {
      end_ += (tensor.shape()[axis] - 1) * tensor.strides()[axis] * element;
    }
    if (tensor.rank() == 0) return;
    stretches_ = tensor.shape()[0];
    period_ = tensor.strides()[0] * element;
  }

  bool may_overlap(const Extent& other) const {
    if (storage_ != other.storage_ || last() <= other.first_ || other.last() <= first_)
      return false;
    // The tensors of a cohort take turns, client by client.
    const bool in_turn = period_ == other.period_ &&
                         std::max(end_, other.end_) - std::min(first_, other.first_) <= period_;
    return !in_turn || (first_ < other.end_ && other.first_ < end_);
  }

 private:
  Index last() const { return end_ + (stretches_ - 1) * period_; }

  const Storage* storage_;
  Index first_, end_;  // Of the first stretch.
  Index stretches_ = 1, period_ = 0;
};

}  // namespace fedengine
