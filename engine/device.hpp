#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <fedengine/kernels/backend.hpp>
#include <fedengine/kernels/cuda_module.hpp>

namespace fedengine {

using kernels::ConvPath;
using kernels::CudaOptions;
using kernels::Precision;

/// Where tensors live and kernels run. A cheap handle to a back end that lasts as long as the
/// process does.
class Device {
 public:
  /// The CPU, with its fastest instruction set.
  Device();
  /// Adopts any back end, such as another instruction set's or a test's.
  explicit Device(std::unique_ptr<kernels::Backend> backend);

  static Device cpu() { return {}; }
  /// The first GPU. Throws std::runtime_error with the cause if it cannot be used.
  static Device cuda(const CudaOptions& options = {});

  kernels::Backend& backend() const { return *backend_; }
  std::string description() const { return backend_->description(); }
  bool is_host() const { return backend_->is_host(); }
  bool operator==(const Device& other) const = default;

  template <class Arguments>
  void run(const Arguments& arguments) const {
    backend_->run(arguments);
  }

 private:
  kernels::Backend* backend_;
};

struct DeviceChoice {
  Device device;
  std::string reason;  ///< Why this one, such as "no NVIDIA driver was found".
};

/// The device called "cpu" or "cuda", or for "auto" a GPU if one can be used and otherwise the CPU.
DeviceChoice choose_device(std::string_view name, const CudaOptions& options = {});

}  // namespace fedengine
