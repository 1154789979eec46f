#pragma once

#include <optional>
#include <stdexcept>

#include <fedengine/engine/shape.hpp>

namespace fedengine::federated {

/// One round's own figures. Round 0 only scores the initial model.
struct RoundMetrics {
  Index round = 0;
  std::optional<double> train_loss;  ///< Mean loss of the batches, as they were trained on.
  std::optional<double> test_loss;   ///< Of the global model after the round, if it was scored.
  std::optional<double> test_accuracy;
  Index samples = 0;  ///< Trained on, counting each epoch.
  Index bytes_up = 0;
  Index bytes_down = 0;
  double seconds = 0;  ///< Sampling, training and aggregation, but not scoring.
};

/// Training has run away to NaN or infinity. The message names the round and the client.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fedengine::federated
