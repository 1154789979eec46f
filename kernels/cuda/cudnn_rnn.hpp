#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <fedengine/kernels/cuda/cudnn.hpp>
#include <fedengine/kernels/recurrent.hpp>

namespace fedengine::kernels::cuda {

/// One recurrent layer of one model by cuDNN, over sequences that all have every step. Sequences
/// are [steps, batch, size], and all arrays are 16-byte aligned. It takes Scratch::library.
class CudnnRnn {
 public:
  static constexpr Index max_steps = 65535;

  /// Where each gate's rows of one array begin in the weight space, whose layout is cuDNN's own.
  using GateStarts = std::array<Index, 4>;

  /// What must stay as it is from the forward pass to the last gradient.
  struct Arrays {
    float* x;
    float* y;
    std::int32_t* lengths;  ///< [batch], each the number of steps.
    float* weights;
    float* reserve;
  };

  CudnnRnn(Context& context, cudnnContext* handle, const RecurrentShape& shape);
  CudnnRnn(const CudnnRnn&) = delete;
  CudnnRnn& operator=(const CudnnRnn&) = delete;
  ~CudnnRnn();

  Index weight_floats() const { return floats_in(weight_bytes_); }
  Index reserve_floats() const { return floats_in(reserve_bytes_); }
  const RecurrentWeights<GateStarts>& starts() const { return starts_; }

  // In this order. Each leaves in the reserve what the next one needs.
  void forward(const Arrays& arrays) const;
  void input_gradient(const Arrays& arrays, const float* dy, float* dx) const;
  void add_weight_gradient(const Arrays& arrays, float* d_weights) const;

 private:
  struct Descriptors;

  static Index floats_in(std::size_t bytes) { return ceil_div(static_cast<Index>(bytes), 4); }
  void find_starts(const RecurrentShape& shape);
  void* workspace() const;

  Context* context_;
  cudnnContext* handle_;
  std::unique_ptr<Descriptors> descriptors_;
  std::size_t weight_bytes_ = 0, workspace_bytes_ = 0, reserve_bytes_ = 0;
  RecurrentWeights<GateStarts> starts_{};
};

}  // namespace fedengine::kernels::cuda
