#pragma once

// Takes the place of the toolkit's header of this name, and gives plain C++ the parts of CUDA C++
// that the kernels use. The C interface is the real one.

#include <cuda_runtime_api.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#undef __global__
#undef __device__
#undef __shared__
#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim;

namespace fedengine::cuda_host {

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                          std::size_t argument_bytes, std::function<void()> thread);
cudaError_t load_kernel(cudaFuncAttributes& attributes);
void reject_host_pointers(const void* argument, std::size_t bytes);
float shuffle(unsigned mask, float value, unsigned from);
cudaError_t allow_shared_memory(const void* kernel, cudaFuncAttribute attribute, int bytes);
/// The arrays are FragmentSums<down, across>, FragmentsA<down> and FragmentsB<across>.
void multiply_fragments(bool tf32, std::size_t down, std::size_t across, void* sums, const void* a,
                        const void* b);

template <class Argument>
void check_argument([[maybe_unused]] Argument argument) {
  static_assert(std::is_trivially_copyable_v<Argument>, "a launch copies its arguments' bytes");
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&argument);
  reject_host_pointers(&argument, sizeof argument);
#endif
}

}  // namespace fedengine::cuda_host

void __syncthreads();

template <class T>
T __shfl_sync(unsigned mask, T value, int from) {
  return std::bit_cast<T>(fedengine::cuda_host::shuffle(mask, std::bit_cast<float>(value), from));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ distance);
}

inline std::uint32_t __umulhi(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
}

inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(__uint128_t{a} * b >> 64);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  (fedengine::cuda_host::check_argument<Parameters>(arguments), ...);
  return fedengine::cuda_host::launch_kernel(*config, reinterpret_cast<const void*>(kernel),
                                             (sizeof(Parameters) + ... + 0),
                                             [=] { kernel(arguments...); });
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* /*kernel*/) {
  return fedengine::cuda_host::load_kernel(*attributes);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  return fedengine::cuda_host::allow_shared_memory(reinterpret_cast<const void*>(kernel), attribute,
                                                   value);
}
// NOLINTEND(readability-identifier-naming)
