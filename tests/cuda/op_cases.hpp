#pragma once

#include <functional>
#include <utility>

#include <fedengine/tests/conformance/conformance.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::conformance {

/// Runs the op cases on a CUDA back end, by each path where there are two.
inline void check_cuda(Precision precision,
                       const std::function<Device(const CudaOptions&)>& make_device) {
  for (const auto& [path, only] : {std::pair{ConvPath::handwritten, ""},
                                   {ConvPath::cudnn, "conv"},
                                   {ConvPath::cudnn, "recurrent"}}) {
    const Device device = make_device({precision, path});
    const bool cudnn = path == ConvPath::cudnn;
    const auto results = check_device(device, precision, only);
    REQUIRE(!results.empty());
    for (const CaseResult& result : results) {
      INFO(device.description() << (cudnn ? " by cuDNN, " : ", ") << result.name << ": "
                                << result.detail);
      CHECK(result.passed);
    }
  }
}

}  // namespace fedengine::conformance
