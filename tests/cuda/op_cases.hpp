#pragma once

#include <functional>

#include <fedengine/tests/conformance/conformance.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::conformance {

/// Runs the op cases on a CUDA back end: in each precision, and the convolutions by each path.
inline void check_cuda(const std::function<Device(const CudaOptions&)>& make_device) {
  for (const Precision precision : {Precision::fp32, Precision::tf32}) {
    for (const ConvPath path : {ConvPath::handwritten, ConvPath::cudnn}) {
      const Device device = make_device({precision, path});
      const bool cudnn = path == ConvPath::cudnn;
      const auto results = check_device(device, precision, cudnn ? "conv" : "");
      REQUIRE(!results.empty());
      for (const CaseResult& result : results) {
        INFO(device.description() << (cudnn ? " by cuDNN, " : ", ") << result.name << ": "
                                  << result.detail);
        CHECK(result.passed);
      }
    }
  }
}

}  // namespace fedengine::conformance
