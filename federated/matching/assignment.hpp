#pragma once

#include <span>
#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::federated {

/// The linear assignment problem: a distinct column for each row of `scores` [rows, columns], with
/// the largest total. Throws InputError unless rows <= columns and every score is finite.
std::vector<Index> best_assignment(std::span<const double> scores, Index rows, Index columns);

}  // namespace fedengine::federated
