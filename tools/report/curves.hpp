#pragma once

#include <vector>

#include <fedengine/tools/report/chart.hpp>
#include <fedengine/tools/report/results.hpp>

namespace fedengine::report {

/// Accuracy and losses against rounds, then accuracy against time and bytes, with a series for each
/// run. Charts that would have nothing to show are left out.
std::vector<Chart> learning_curves(const std::vector<RunResult>& runs);

}  // namespace fedengine::report
