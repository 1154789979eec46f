#pragma once

#include <memory>

#include <fedengine/federated/experiment.hpp>

namespace fedengine::federated {

/// Ordinary training, on all of the training set and on every core. It is an experiment with one
/// client, whose optimiser is never reset: each of `settings.rounds` is an epoch. The optimiser
/// may also be "nbn" (nbn_training.hpp).
std::unique_ptr<Experiment> central_training(Settings settings, datasets::Dataset data,
                                             nn::Architecture architecture, Device device = {});

/// The partition that it trains and is scored on.
datasets::Partition undivided(const datasets::Dataset& data);

}  // namespace fedengine::federated
