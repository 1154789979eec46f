#pragma once

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

// Binary ops broadcast as NumPy's do.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);

/// scale * x + shift
Tensor affine(const Tensor& x, float scale, float shift);
inline Tensor operator-(const Tensor& x) { return affine(x, -1, 0); }
inline Tensor operator+(const Tensor& x, float c) { return affine(x, 1, c); }
inline Tensor operator+(float c, const Tensor& x) { return affine(x, 1, c); }
inline Tensor operator-(const Tensor& x, float c) { return affine(x, 1, -c); }
inline Tensor operator-(float c, const Tensor& x) { return affine(x, -1, c); }
inline Tensor operator*(const Tensor& x, float c) { return affine(x, c, 0); }
inline Tensor operator*(float c, const Tensor& x) { return affine(x, c, 0); }
inline Tensor operator/(const Tensor& x, float c) { return affine(x, 1 / c, 0); }
inline Tensor operator/(float c, const Tensor& x) { return Tensor::full({}, c, x.device()) / x; }

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
/// max(x, 0)
Tensor relu(const Tensor& x);
/// 1 / (1 + exp(-x))
Tensor sigmoid(const Tensor& x);
Tensor tanh(const Tensor& x);
/// x, held from `low` to `high`.
Tensor clamp(const Tensor& x, float low, float high);
/// ln(1 + exp(x))
Tensor softplus(const Tensor& x);

}  // namespace fedengine
