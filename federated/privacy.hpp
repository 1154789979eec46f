#pragma once

#include <fedengine/federated/algorithm.hpp>

// Client-level differential privacy (McMahan et al., 2018). Each of K clients takes part on its own
// with probability q, and with C the clip and z the noise multiplier, the server takes
//
//     (the sum of the updates, each scaled down to a norm of at most C,  +  N(0, (z C)^2)) / (q K)
//
// The divisor is the expected number of participants, since the true one would give them away.
namespace fedengine::federated {

/// [clients]: what each row of `updates` is multiplied by.
Tensor clipped_shares(const Round& round, const Tensor& updates);

/// [1, layout size]: the round's noise, already divided.
Tensor privacy_noise(const Round& round, const Layout& layout);

/// Throws InputError, with the cause, if the accountant's epsilon would not hold for this run.
void check_privacy(const Federation& federation, const Algorithm& algorithm, const Layout& layout);

}  // namespace fedengine::federated
