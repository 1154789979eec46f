#pragma once

#include <array>
#include <map>
#include <memory>

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cuda/context.hpp>

struct cudnnContext;  // NOLINT(readability-identifier-naming): spares kernels cuDNN's headers.

namespace fedengine::kernels::cuda {

/// A cohort's convolutions as one grouped convolution by cuDNN, with no bias and no epilogue.
/// Images are [batch, height, width, clients, channels], the weight is [clients, filters, taps]
/// with no gaps, and all are 16-byte aligned.
class Cudnn {
 public:
  explicit Cudnn(Context& context);
  Cudnn(const Cudnn&) = delete;
  Cudnn& operator=(const Cudnn&) = delete;
  ~Cudnn();

  void forward(const ConvShape& shape, const float* x, const float* weight, float* y);
  void input_gradient(const ConvShape& shape, const float* dy, const float* weight, float* dx);
  void weight_gradient(const ConvShape& shape, const float* dy, const float* x, float* d_weight);

 private:
  struct Plan;
  Plan& plan(const ConvShape& shape);

  Context* context_;
  std::shared_ptr<cudnnContext> handle_;
  std::map<std::array<Index, 10>, std::unique_ptr<Plan>> plans_;
};

}  // namespace fedengine::kernels::cuda
