#pragma once

#include <functional>

#include <fedengine/nn/network.hpp>

namespace fedengine::federated {

/// The same built-in model, which calls `before_batch`, on any thread, before each batch that it
/// trains on or scores. That may throw, so that training can be abandoned without waiting for a
/// client to finish. It is for the CPU, since a GPU replays its steps without the model, and NBN
/// cannot see through it.
nn::Architecture watched(nn::Architecture architecture, std::function<void()> before_batch);

}  // namespace fedengine::federated
