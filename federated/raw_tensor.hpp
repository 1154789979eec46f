#pragma once

#include <cstddef>
#include <span>

#include <fedengine/engine/tensor.hpp>

// Tensors as bytes, for a disk or another process. Their axes keep their order in memory, since a
// kernel may round differently on another.
namespace fedengine::federated {

/// All of a tensor but its elements and its device.
struct TensorForm {
  TensorForm() = default;
  explicit TensorForm(const Tensor& like)
      : shape(like.shape()), strides(dense_strides(shape, like.strides())), dtype(like.dtype()) {}

  Index bytes() const { return shape.numel() * static_cast<Index>(size_of(dtype)); }
  Tensor empty(Device device = {}) const { return Tensor::empty(shape, strides, device, dtype); }

  Shape shape, strides;
  DType dtype = DType::float32;
};

/// A tensor's elements on the host, without gaps. They are its own if it is like that already.
class RawTensor {
 public:
  explicit RawTensor(const Tensor& any)
      : form_(any), dense_(any.detach().to(Device::cpu()).with_strides(form_.strides)) {}

  const TensorForm& form() const { return form_; }
  std::span<std::byte> bytes() const {
    return {dense_.bytes(), static_cast<std::size_t>(form_.bytes())};
  }

 private:
  TensorForm form_;
  Tensor dense_;
};

}  // namespace fedengine::federated
