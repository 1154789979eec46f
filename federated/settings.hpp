#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::federated {

/// How much a client counts for in an average.
enum class Weighting : std::uint8_t { samples, uniform };

/// An algorithm's own settings by their full names, such as "moon-mu".
using AlgorithmOptions = std::map<std::string, double, std::less<>>;

/// How an experiment trains. What it trains, and on which data, is given beside these.
struct Settings {
  std::string algorithm = "fedavg";
  AlgorithmOptions algorithm_options;  ///< Those left out take their defaults.
  Weighting weighting = Weighting::samples;

  Index rounds = 10;
  Index clients_per_round = 0;  ///< 0 for all.
  Index eval_every = 1;         ///< Round 0 and the last round are always scored.

  Index epochs = 1;
  Index batch_size = 10;
  bool shuffle = true;
  double lr = 0.01;
  double lr_decay = 1;  ///< A factor for each round after the first.
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0;  ///< The largest norm of a step's gradient, or 0 for no limit.

  std::uint64_t seed = 0;
  NamedTensors initial_weights;  ///< If empty, they are drawn from the seed.

  // These two change the speed and not the algorithm.
  int threads = 0;         ///< 0 for every core.
  Index cohort_width = 0;  ///< Clients trained in lockstep; 0 for what suits the device.
};

/// The most threads that a run may ask for.
inline constexpr int max_threads = 1024;

/// Throws an InputError that names the first setting out of range, as the command line spells it.
/// It needs no data, so a caller can use it before loading any.
void validate(const Settings& settings);

}  // namespace fedengine::federated
