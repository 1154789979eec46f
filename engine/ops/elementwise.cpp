#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/engine/ops/reduce.hpp>
#include <fedengine/kernels/arithmetic.hpp>

namespace fedengine {

// An input that was broadcast reached many outputs, so its gradient is their sum: hence sum_to.

Tensor operator+(const Tensor& a, const Tensor& b) {
  return record("add", mapped(kernels::Add{}, a, b), {&a, &b},
                [a = a.shape(), b = b.shape()](const Tensor& dy, const Inputs& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(dy, a));
                  if (inputs.wants(1)) inputs.add(1, sum_to(dy, b));
                });
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  return record("subtract", mapped(kernels::Subtract{}, a, b), {&a, &b},
                [a = a.shape(), b = b.shape()](const Tensor& dy, const Inputs& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(dy, a));
                  if (inputs.wants(1)) inputs.add(1, -sum_to(dy, b));
                });
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  return record("multiply", mapped(kernels::Multiply{}, a, b), {&a, &b},
                [a, b](const Tensor& dy, const Inputs& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(dy * b, a.shape()));
                  if (inputs.wants(1)) inputs.add(1, sum_to(dy * a, b.shape()));
                });
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  const Tensor y = mapped(kernels::Divide{}, a, b);
  return record("divide", y, {&a, &b},
                [a = a.shape(), b, y](const Tensor& dy, const Inputs& inputs) {
                  if (inputs.wants(0)) inputs.add(0, sum_to(dy / b, a));
                  if (inputs.wants(1)) inputs.add(1, -sum_to(dy * y / b, b.shape()));
                });
}

Tensor affine(const Tensor& x, float scale, float shift) {
  return record("affine", mapped(kernels::Affine{scale, shift}, x), {&x},
                [scale](const Tensor& dy, const Inputs& inputs) { inputs.add(0, scale * dy); });
}

Tensor exp(const Tensor& x) {
  const Tensor y = mapped(kernels::Exp{}, x);
  return record("exp", y, {&x},
                [y](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy * y); });
}

Tensor log(const Tensor& x) {
  return record("log", mapped(kernels::Log{}, x), {&x},
                [x](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy / x); });
}

Tensor sqrt(const Tensor& x) {
  const Tensor y = mapped(kernels::Sqrt{}, x);
  return record("sqrt", y, {&x},
                [y](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy / (2 * y)); });
}

Tensor relu(const Tensor& x) {
  const Tensor y = mapped(kernels::Relu{}, x);
  return record("relu", y, {&x}, [y](const Tensor& dy, const Inputs& inputs) {
    inputs.add(0, mapped(kernels::ReluGradient{}, dy, y));
  });
}

Tensor sigmoid(const Tensor& x) {
  const Tensor y = mapped(kernels::Sigmoid{}, x);
  return record("sigmoid", y, {&x}, [y](const Tensor& dy, const Inputs& inputs) {
    inputs.add(0, mapped(kernels::SigmoidGradient{}, dy, y));
  });
}

Tensor tanh(const Tensor& x) {
  const Tensor y = mapped(kernels::Tanh{}, x);
  return record("tanh", y, {&x}, [y](const Tensor& dy, const Inputs& inputs) {
    inputs.add(0, mapped(kernels::TanhGradient{}, dy, y));
  });
}

Tensor clamp(const Tensor& x, float low, float high) {
  const Tensor y = mapped(kernels::Clamp{.high = high, .low = low}, x);
  return record("clamp", y, {&x}, [x, y](const Tensor& dy, const Inputs& inputs) {
    inputs.add(0, dy * mapped(kernels::Equal{}, x, y));
  });
}

Tensor softplus(const Tensor& x) {
  return record("softplus", mapped(kernels::Softplus{}, x), {&x},
                [x](const Tensor& dy, const Inputs& inputs) {
                  inputs.add(0, mapped(kernels::SoftplusGradient{}, dy, x));
                });
}

}  // namespace fedengine
