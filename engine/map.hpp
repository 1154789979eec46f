#pragma once

#include <array>
#include <span>

#include <fedengine/engine/tensor.hpp>
#include <fedengine/kernels/elementwise.hpp>

namespace fedengine {

/// Broadcasts `tensors` to the first one's shape and describes them with as few axes as possible.
/// Returns how many.
int plan_map(std::string_view op, std::span<const Tensor* const> tensors, std::size_t outputs,
             kernels::Extents& shape, std::span<kernels::Strided> operands);

/// Calls a scalar functor from kernels/functors.hpp on corresponding elements of `tensors`, outputs
/// first, on their device. Inputs broadcast. Nothing is recorded on the tape.
template <class Functor, class... Tensors>
void map(const Functor& functor, const Tensors&... tensors) {
  using Signature = kernels::Signature<Functor>;
  static_assert(sizeof...(Tensors) == Signature::operands);
  const std::string_view op = Functor::name;
  const Device device = common_device(op, {&tensors...});
  const std::array<const Tensor*, Signature::operands> list{&tensors...};
  kernels::Map<Functor> call{functor};
  call.rank = plan_map(op, list, Signature::outputs, call.shape, call.operands);
  device.run(call);
}

/// A new tensor of the shape that `inputs` broadcast to, laid out like the first of that shape.
Tensor empty_for_map(std::string_view op, std::initializer_list<const Tensor*> inputs);

/// As map(), into a new tensor.
template <class Functor, class... Tensors>
Tensor mapped(const Functor& functor, const Tensors&... inputs) {
  Tensor output = empty_for_map(Functor::name, {&inputs...});
  map(functor, output, inputs...);
  return output;
}

}  // namespace fedengine
