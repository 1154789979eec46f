#pragma once

#include <cudnn.h>

#include <string>
#include <string_view>

#include <fedengine/kernels/cuda/context.hpp>

// What the files that call cuDNN share.
namespace fedengine::kernels::cuda {

inline void check(cudnnStatus_t status, std::string_view doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail(doing, std::string("cuDNN says: ") + cudnnGetErrorString(status));
}

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

template <class Descriptor>
Descriptor create(const Context& context, cudnnStatus_t (*make)(typename Descriptor::pointer*)) {
  typename Descriptor::pointer descriptor = nullptr;
  check(make(&descriptor), context.op);
  return Descriptor(descriptor);
}

/// cuDNN's default allows TF32.
inline cudnnMathType_t math_type(const Context& context) {
  return context.options.precision == Precision::tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

}  // namespace fedengine::kernels::cuda
