#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fedengine/engine/device.hpp>

// The one list of op cases that every back end must pass. Each family of kernels has a file here
// with its reference loops and its cases.
namespace fedengine::conformance {

/// Every kernel in the plainest loops, with sums in double precision.
Device reference_device();

struct CaseResult {
  std::string name;  ///< The kernel's, or "gradient" or "cohort"; then a slash and the particulars.
  bool passed;
  std::string detail;  ///< What first went wrong.
};

/// Runs the cases whose names contain `name_filter`. `precision` is that of the device's products.
std::vector<CaseResult> check_device(Device device, Precision precision = Precision::fp32,
                                     std::string_view name_filter = {});

}  // namespace fedengine::conformance
