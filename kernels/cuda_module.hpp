#pragma once

#include <cstdint>

#include <fedengine/kernels/backend.hpp>

// The CUDA back end is a module that the engine loads only where there is a driver, because merely
// linking cuBLAS and cuDNN would cost every CPU run their memory and start-up time.
namespace fedengine::kernels {

/// How a GPU multiplies matrices. CPUs always use fp32.
enum class Precision : std::uint8_t { tf32, fp32 };

/// Which kernels compute convolutions on a GPU. `automatic` is a fixed rule on shapes.
enum class ConvPath : std::uint8_t { automatic, handwritten, cudnn };

struct CudaOptions {
  Precision precision = Precision::tf32;
  ConvPath conv_path = ConvPath::automatic;
};

}  // namespace fedengine::kernels

/// The module's one export. The caller owns the result. If there is no usable GPU, it throws
/// std::runtime_error with the cause.
extern "C" __attribute__((visibility("default"))) fedengine::kernels::Backend*
fedengine_create_cuda_backend(const fedengine::kernels::CudaOptions& options);
