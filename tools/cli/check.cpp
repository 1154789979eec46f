// `check`: this machine's kernels against the plain-loop references.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/kernels/cpu_backend.hpp>
#include <fedengine/tests/conformance/conformance.hpp>
#include <fedengine/tools/cli/commands.hpp>
#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/exit_code.hpp>

namespace fedengine::cli {
namespace {

bool passes(Device device, Precision precision, const std::string& filter) {
  const auto results = conformance::check_device(device, precision, filter);
  if (results.empty()) throw InputError(fmt::format("no case has '{}' in its name", filter));
  std::size_t passed = 0;
  for (const auto& result : results) {
    if (result.passed) {
      ++passed;
    } else {
      print_result(fmt::format("FAILED {}: {}\n", result.name, result.detail));
    }
  }
  print_result(
      fmt::format("{}: {} of {} cases passed\n", device.description(), passed, results.size()));
  return passed == results.size();
}

}  // namespace

int check(const Config& config, const std::string& filter) {
  const auto [device, reason] = choose_device(config.device, config.cuda);
  print_result(fmt::format("Device: {}; {}\nInstruction sets: {}\n", device.description(), reason,
                           fmt::join(kernels::instruction_sets(), ", ")));

  bool passed = device.is_host() || passes(device, config.cuda.precision, filter);
  if (config.device != "cuda") {
    for (const std::string& set : kernels::instruction_sets()) {
      passed = passes(Device(kernels::make_cpu_backend(set)), Precision::fp32, filter) && passed;
    }
  }
  return passed ? exit_done : exit_failed;
}

}  // namespace fedengine::cli
