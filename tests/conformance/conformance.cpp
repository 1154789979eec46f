#include <exception>
#include <memory>

#include <fedengine/kernels/cpu_backend.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

struct Suite {
  Device reference;
  Cases cases;
};

Suite make_suite() {
  auto reference = std::make_unique<kernels::HostBackend>("reference loops");
  Cases cases;
  for (const auto add : {add_elementwise, add_reduce, add_matmul, add_linear, add_conv, add_pool,
                         add_loss, add_random, add_batch, add_fixed_point, add_norm, add_embedding,
                         add_recurrent, add_trimmed_mean}) {
    add(*reference, cases);
  }
  add_ops(cases);
  return {Device(std::move(reference)), std::move(cases)};
}

const Suite& suite() {
  static const Suite made = make_suite();
  return made;
}

}  // namespace

Device reference_device() { return suite().reference; }

CaseResult run_case(const Case& which, Device device, Precision precision) {
  try {
    Trial trial(device, precision, Random().fork(which.name));
    which.body(trial);
    trial.compare();
    return {which.name, true, ""};
  } catch (const std::exception& error) {
    return {which.name, false, error.what()};
  }
}

std::vector<CaseResult> check_device(Device device, Precision precision,
                                     std::string_view name_filter) {
  std::vector<CaseResult> results;
  for (const Case& which : suite().cases) {
    if (which.name.find(name_filter) == std::string::npos) continue;
    results.push_back(run_case(which, device, precision));
  }
  return results;
}

}  // namespace fedengine::conformance
