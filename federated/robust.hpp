#pragma once

#include <fedengine/engine/layout.hpp>
#include <fedengine/federated/settings.hpp>

// Ways to combine updates [clients, size] into one [1, size] that a few clients cannot drag far.
// They take no account of clients' sizes, about which a client could lie.
namespace fedengine::federated {

/// Each coordinate's mean without its `trim` least and greatest values (Yin et al., 2018).
Tensor trimmed_mean(const Tensor& updates, Index trim);
Tensor median(const Tensor& updates);

/// Krum (Blanchard et al., 2017). An update's score is the sum of its squared distances to the
/// nearest clients - faulty - 2 others. Returns the mean of the `keep` with the least. The last
/// `unmeasured` columns count for nothing in a distance.
Tensor krum(const Tensor& updates, Index faulty, Index keep, Index unmeasured = 0);

/// By the rule that the settings name, which is not the mean. Statistics have no say in Krum's
/// choice, since on their far larger scale they would hide what was done to the weights.
Tensor robust_update(const Tensor& updates, const Layout& layout, const Settings& settings);

/// Of so many participants, how many a trimmed mean and Krum allow to be faulty.
Index tolerated(const Settings& settings, Index participants);

}  // namespace fedengine::federated
