#pragma once

#include <cmath>
#include <string_view>

#include <fedengine/kernels/common.hpp>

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

/// ln(1 + exp(x)), which past 20 is x to within rounding.
struct Softplus {
  static constexpr std::string_view name = "softplus";
  FEDENGINE_PORTABLE void operator()(float& y, float x) const { y = x > 20 ? x : log1pf(expf(x)); }
};

struct SoftplusGradient {
  static constexpr std::string_view name = "softplus_gradient";
  FEDENGINE_PORTABLE void operator()(float& dx, float dy, float x) const {
    dx = dy / (1 + expf(-x));
  }
};

struct Equal {
  static constexpr std::string_view name = "equal";
  FEDENGINE_PORTABLE void operator()(float& y, float a, float b) const { y = a == b ? 1.0F : 0.0F; }
};

}  // namespace fedengine::kernels
