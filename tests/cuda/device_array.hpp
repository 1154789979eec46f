#pragma once

#include <cstddef>
#include <vector>

#include <fedengine/kernels/backend.hpp>

namespace fedengine::cuda_host {

/// Floats in an allocation of exactly their size, for tests below the engine.
class DeviceArray {
 public:
  DeviceArray(kernels::Backend& backend, const std::vector<float>& values)
      : backend_(&backend),
        size_(values.size()),
        data_(static_cast<float*>(backend.allocate(size_ * sizeof(float)))) {
    write(values);
  }
  DeviceArray(kernels::Backend& backend, std::size_t size, float value)
      : DeviceArray(backend, std::vector<float>(size, value)) {}
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { backend_->release(data_); }

  float* data() const { return data_; }

  void write(const std::vector<float>& values) {
    backend_->upload(data_, values.data(), size_ * sizeof(float));
  }
  std::vector<float> read() const {
    std::vector<float> values(size_);
    backend_->download(values.data(), data_, size_ * sizeof(float));
    return values;
  }

 private:
  kernels::Backend* backend_;
  std::size_t size_;
  float* data_;
};

}  // namespace fedengine::cuda_host
