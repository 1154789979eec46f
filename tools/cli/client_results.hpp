#pragma once

#include <string>
#include <vector>

#include <fedengine/engine/safetensors.hpp>
#include <fedengine/federated/experiment.hpp>

// What a run has to say about its clients.
namespace fedengine::cli {

/// Sentences that say which model is scored on which data.
std::vector<std::string> scoring_notes(federated::Experiment& experiment);

/// A row for each client: its samples, and its accuracies when it was last scored.
std::string clients_csv(federated::Experiment& experiment);

/// The personal tensors of each client that has taken part, as "CLIENT/fc2.weight".
TensorFile personal_file(federated::Experiment& experiment);

}  // namespace fedengine::cli
