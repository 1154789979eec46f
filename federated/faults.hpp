#pragma once

#include <string>
#include <vector>

#include <fedengine/federated/round.hpp>

// Simulated faulty clients, to try robust aggregation on. The same ones are faulty in every round.
namespace fedengine::federated {

/// In ascending order.
std::vector<Index> choose_faulty(const Settings& settings, Index clients);

/// The data set's labels, with class c changed to classes - 1 - c in these clients' training
/// samples.
Tensor flipped_labels(const Task& task, const std::vector<Index>& clients);

/// The cohort's `values` once its faulty clients have spoiled their updates, values - origin.
/// Statistics are left alone, since a negative variance would end any run.
Tensor as_sent(const Round& round, const Cohort& cohort, const Tensor& values,
               const Tensor& origin);

/// A sentence for each setting that so few clients leave without effect.
std::vector<std::string> too_few_to_matter(const Federation& federation);

}  // namespace fedengine::federated
