#pragma once

#include <fedengine/federated/matching/merge.hpp>
#include <fedengine/federated/model.hpp>
#include <fedengine/federated/round.hpp>

namespace fedengine::federated {

struct PassOptions {
  MergeOptions merging;
  bool shared_start = false;
  Index retrain_epochs = 0;  ///< 0 for as many as the first training has.

  /// Whether each client draws its own weights in the first pass.
  bool start_apart(const Settings& settings, bool pretrained) const {
    return !shared_start && !pretrained && settings.initial_weights.empty();
  }
};

/// The steps in an epoch of a client of the mean size.
Index usual_steps(const Settings& settings, const Task& task);

/// One round of FedMA. Returns the new global model.
Model run_pass(Round& round, const Model& global, const PassOptions& options);

}  // namespace fedengine::federated
