#pragma once

#include <fedengine/federated/federation.hpp>
#include <fedengine/federated/model.hpp>

namespace fedengine::federated {

struct Score {
  double loss;      ///< The mean of the model's own.
  double accuracy;  ///< From 0 to 1.
};

/// Scores models on a federation's test samples, which it keeps on the device.
class Scorer {
 public:
  explicit Scorer(Federation& federation);

  Score score(const Model& model);

 private:
  Federation& federation_;
  std::vector<std::int32_t> order_;  // The test samples, the longest texts first.
  Tensor samples_;
  Tensor labels_;
};

}  // namespace fedengine::federated
