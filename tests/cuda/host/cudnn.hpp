#pragma once

#include <cudnn.h>

#include <cstddef>
#include <vector>

#include <fedengine/tests/cuda/host/gpu.hpp>

// What the imitations of cuDNN's calls share.
namespace fedengine::cuda_host {

/// Puts `work` on the handle's stream, with a workspace that holds nothing of use before or after.
/// The first call with a `signature` builds a plan, and may load kernels and allocate.
cudnnStatus_t submit(cudnnHandle_t handle, const std::vector<int>& signature, void* workspace,
                     std::size_t bytes, const Work& work);

/// A fault unless `array` is aligned as the manual asks.
void require_aligned(const void* array);

}  // namespace fedengine::cuda_host
