#pragma once

#include <fedengine/kernels/cuda/context.hpp>
#include <fedengine/kernels/linear.hpp>

// The dense layer, for ops that contain one. It takes Scratch::gradient and Scratch::partial_sums.
namespace fedengine::kernels::cuda {

void linear_forward(Context& context, const LinearForward& op);
void linear_backward(Context& context, const LinearBackward& asked);

}  // namespace fedengine::kernels::cuda
