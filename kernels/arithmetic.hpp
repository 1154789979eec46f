#pragma once

#include <cmath>
#include <string_view>

#include <fedengine/kernels/common.hpp>
#include <fedengine/kernels/exponential.hpp>

// The scalar functors behind the elementwise ops. Each is listed in functors.hpp.
namespace fedengine::kernels {

struct Fill {
  static constexpr std::string_view name = "fill";
  float value;
  FEDENGINE_PORTABLE void operator()(float& y) const { y = value; }
};

struct Identity {
  static constexpr std::string_view name = "identity";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = x; }
};

struct Affine {
  static constexpr std::string_view name = "affine";
  float scale, shift;
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = scale * x + shift; }
};

struct Add {
  static constexpr std::string_view name = "add";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y = a + b; }
};

struct Subtract {
  static constexpr std::string_view name = "subtract";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y = a - b; }
};

struct Multiply {
  static constexpr std::string_view name = "multiply";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y = a * b; }
};

struct Divide {
  static constexpr std::string_view name = "divide";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y = a / b; }
};

struct AddProduct {
  static constexpr std::string_view name = "add_product";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y += a * b; }
};

struct Exp {
  static constexpr std::string_view name = "exp";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = expf(x); }
};

struct Log {
  static constexpr std::string_view name = "log";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = logf(x); }
};

struct Sqrt {
  static constexpr std::string_view name = "sqrt";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = sqrtf(x); }
};

/// Written so that NaN passes through.
struct Relu {
  static constexpr std::string_view name = "relu";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = x < 0 ? 0.0F : x; }
};

struct ReluGradient {
  static constexpr std::string_view name = "relu_gradient";
  FEDENGINE_PORTABLE void operator()(float& dx, float dy, float y) const {
    dx = y <= 0 ? 0.0F : dy;
  }
};

struct Softplus {
  static constexpr std::string_view name = "softplus";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = softplus_of(x); }
};

struct SoftplusGradient {
  static constexpr std::string_view name = "softplus_gradient";
  FEDENGINE_PORTABLE void operator()(float& dx, float dy, float x) const {
    dx = dy * sigmoid_of(x);
  }
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = sigmoid_of(x); }
};

struct SigmoidGradient {
  static constexpr std::string_view name = "sigmoid_gradient";
  FEDENGINE_PORTABLE void operator()(float& dx, float dy, float y) const { dx = dy * (1 - y) * y; }
};

struct Tanh {
  static constexpr std::string_view name = "tanh";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = tanh_of(x); }
};

struct TanhGradient {
  static constexpr std::string_view name = "tanh_gradient";
  FEDENGINE_PORTABLE void operator()(float& dx, float dy, float y) const {
    dx = dy * (1 - y) * (1 + y);
  }
};

/// x, held from `low` to `high`. NaN passes through.
struct Clamp {
  static constexpr std::string_view name = "clamp";
  float high, low;
  FEDENGINE_PORTABLE void operator()(float& y, float x) const {
    y = x < low ? low : (x > high ? high : x);
  }
};

/// -1 or 1, or x itself if that is zero or NaN.
struct Sign {
  static constexpr std::string_view name = "sign";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const {
    y = x < 0 ? -1.0F : (x > 0 ? 1.0F : x);
  }
};

struct Equal {
  static constexpr std::string_view name = "equal";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y = a == b ? 1.0F : 0.0F; }
};

}  // namespace fedengine::kernels
