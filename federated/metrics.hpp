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
  double seconds = 0;      ///< Sampling, training and aggregation, but not scoring.
  Index participants = 0;  ///< The clients that reported.

  /// Under a personalised algorithm: each client's own model on its own test samples, pooled.
  std::optional<double> personal_accuracy;
  /// The standard deviation and the 10th percentile of the clients' accuracies on their own test
  /// samples, each with its own model if it has one.
  std::optional<double> client_deviation, client_p10;
  std::optional<double> epsilon;  ///< The privacy spent so far, if the run is private.
};

/// Training has run away to NaN or infinity. The message names the round and the client.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fedengine::federated
