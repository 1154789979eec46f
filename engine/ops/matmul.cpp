#include <fmt/format.h>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/matmul.hpp>
#include <fedengine/engine/ops/reduce.hpp>
#include <fedengine/kernels/matmul.hpp>

namespace fedengine {
namespace {

// Dense matrices for the kernel. The transpose of dense ones needs no copy.
struct Operand {
  Operand(const Tensor& x, const Shape& leading) {
    const NoGrad no_grad;
    const Tensor expanded = x.expand(leading + Shape{x.size(-2), x.size(-1)});
    transposed = !expanded.is_contiguous() && expanded.transpose(-1, -2).is_contiguous();
    tensor = transposed ? expanded : expanded.contiguous();
  }
  kernels::Matrices matrices() const { return {tensor.data(), transposed}; }

  Tensor tensor;
  bool transposed;
};

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const Device device = common_device("matmul", {&a, &b});
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-2)) {
    throw InputError(
        fmt::format("matmul: wanted [..., rows, depth] and [..., depth, columns], got {} and {}",
                    a.shape().str(), b.shape().str()));
  }
  const Shape leading = broadcast_shapes(a.shape().slice(0, a.rank() - 2),
                                         b.shape().slice(0, b.rank() - 2), "matmul");
  const Tensor c = Tensor::empty(leading + Shape{a.size(-2), b.size(-1)}, device);
  device.run(kernels::Matmul{leading.numel(), a.size(-2), b.size(-1), a.size(-1),
                             Operand(a, leading).matrices(), Operand(b, leading).matrices(),
                             c.data()});
  return record("matmul", c, {&a, &b}, [a, b](const Tensor& dc, const Inputs& inputs) {
    if (inputs.wants(0)) inputs.add(0, sum_to(matmul(dc, b.transpose(-1, -2)), a.shape()));
    if (inputs.wants(1)) inputs.add(1, sum_to(matmul(a.transpose(-1, -2), dc), b.shape()));
  });
}

}  // namespace fedengine
