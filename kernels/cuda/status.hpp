#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace fedengine::kernels::cuda {

[[noreturn]] inline void fail(std::string_view doing, std::string_view cause) {
  throw std::runtime_error(std::string(doing) + " failed on the GPU: " + std::string(cause));
}

inline void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) fail(doing, cudaGetErrorString(status));
}

template <auto destroy>
struct Destroyer {
  void operator()(auto* handle) const { destroy(handle); }
};

/// Owns one of the handles of CUDA's C interfaces.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

}  // namespace fedengine::kernels::cuda
