#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <fedengine/engine/tensor.hpp>
#include <fedengine/optim/recipe.hpp>

namespace fedengine::federated {

/// How much a client counts for in an average.
enum class Weighting : std::uint8_t { samples, uniform };

/// How the learning rate falls from round to round (optim/schedule.hpp).
enum class Schedule : std::uint8_t { exponential, step, cosine };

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
  Index batch_size = 10;  ///< 0 for all of a client's samples.
  bool shuffle = true;
  bool augment = false;  ///< Training images are shifted and mirrored at random.

  optim::Recipe optimizer;
  std::optional<double> lr;  ///< By default, the optimiser's usual rate.
  Schedule schedule = Schedule::exponential;
  double lr_decay = 1;  ///< A factor for each round after the first, or for each period of steps.
  Index lr_period = 10;

  // For models that are first trained a layer at a time, unless initial weights are given.
  Index pretrain_epochs = 5;
  double pretrain_lr = 0.1;

  std::uint64_t seed = 0;
  NamedTensors initial_weights;  ///< If empty, they are drawn from the seed.

  // These two change the speed and not the algorithm.
  int threads = 0;         ///< 0 for every core.
  Index cohort_width = 0;  ///< Clients trained in lockstep; 0 for what suits the device.

  /// The learning rate in a round, counted from 1.
  double rate(Index round = 1) const;
};

/// The most threads that a run may ask for.
inline constexpr int max_threads = 1024;

/// Throws an InputError that names the first setting out of range, as the command line spells it.
/// It needs no data, so a caller can use it before loading any.
void validate(const Settings& settings);

/// A sentence for each setting that the optimiser or the schedule does not read.
std::vector<std::string> unread_settings(const Settings& settings);

}  // namespace fedengine::federated
