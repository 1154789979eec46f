#pragma once

#include <array>
#include <map>
#include <memory>

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cuda/context.hpp>
#include <fedengine/kernels/recurrent.hpp>

struct cudnnContext;  // NOLINT(readability-identifier-naming): spares kernels cuDNN's headers.

namespace fedengine::kernels::cuda {

class CudnnRnn;

/// cuDNN's handle, and what it has planned for each shape.
class Cudnn {
 public:
  explicit Cudnn(Context& context);
  Cudnn(const Cudnn&) = delete;
  Cudnn& operator=(const Cudnn&) = delete;
  ~Cudnn();

  // A cohort's convolutions as one grouped convolution, with no bias and no epilogue. Images are
  // [batch, height, width, clients, channels], the weight is [clients, filters, taps] with no gaps,
  // and all are 16-byte aligned.
  void forward(const ConvShape& shape, const float* x, const float* weight, float* y);
  void input_gradient(const ConvShape& shape, const float* dy, const float* weight, float* dx);
  void weight_gradient(const ConvShape& shape, const float* dy, const float* x, float* d_weight);

  const CudnnRnn& rnn(const RecurrentShape& shape);

 private:
  struct Plan;
  Plan& plan(const ConvShape& shape);

  Context* context_;
  std::shared_ptr<cudnnContext> handle_;
  std::map<std::array<Index, 10>, std::unique_ptr<Plan>> plans_;
  std::map<std::array<Index, 5>, std::unique_ptr<CudnnRnn>> rnns_;
};

}  // namespace fedengine::kernels::cuda
