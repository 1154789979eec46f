#pragma once

#include <mutex>
#include <vector>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::federated {

/// A running weighted mean of vectors, which any thread may add to. It is kept in fixed point, so
/// the order in which clients arrive cannot change a bit of it. Nor can the rank that each falls
/// to: in an algorithm's run(), the result is of what the cohorts of all ranks have added.
class Mean {
 public:
  /// Adds shares[k] * values[k, :] for each row k. All shares together must come to at most 1. A
  /// value that is NaN, or too large for the sum, sets faults[k] to 1.
  void add(const Tensor& values, const Tensor& shares, const Tensor& faults);

  /// [1, size], once every add() has returned.
  Tensor result();

 private:
  std::mutex mutex_;
  std::vector<Tensor> sums_;  // As many as have ever been added to at once.
};

}  // namespace fedengine::federated
