#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <fedengine/datasets/arrays.hpp>
#include <fedengine/datasets/split.hpp>
#include <fedengine/engine/safetensors.hpp>
#include <fedengine/federated/experiment.hpp>
#include <fedengine/nn/models.hpp>

// An experiment inside another program:
//
//     Experiment experiment(settings, make_task(datasets::from_arrays(arrays), {.model = "cnn"}));
//     run(experiment, [](const RoundMetrics& round) { return round.test_accuracy < 0.9; });
//     save_safetensors("model.safetensors", model_file(experiment));
namespace fedengine::federated {

/// The command's options of the same names.
struct TaskSpec {
  std::string model;
  std::string partition;   ///< By default "natural" if the data names its clients, or else "iid".
  Index clients = 0;       ///< 0 for 10, or for all that the data names.
  std::uint64_t seed = 0;  ///< The split is that of a run with this seed.
  datasets::SplitOptions split;
  nn::ModelOptions options;
};

Task make_task(datasets::Dataset data, const TaskSpec& spec);
/// An architecture of the caller's own, in the place of `spec.model`.
Task make_task(datasets::Dataset data, nn::Architecture architecture, const TaskSpec& spec = {});

/// Called on the caller's thread after each round, from round 0. Returns whether to go on.
using OnRound = std::function<bool(const RoundMetrics& round)>;

/// Plays the rounds that are left, and returns all that have been played. An experiment that was
/// stopped can be run again, and then ends just as it would have.
std::vector<RoundMetrics> run(Experiment& experiment, const OnRound& on_round = {});

/// The experiment's global model, with metadata that describes the model and not the run.
TensorFile model_file(Experiment& experiment);

}  // namespace fedengine::federated
