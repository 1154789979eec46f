#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include <fedengine/kernels/common.hpp>

// The activations that rest on exp, in plain arithmetic. A call into the C library would stop the
// compiler from vectorising a loop around them. Each is within a few roundings, and passes NaN on.
namespace fedengine::kernels {

/// exp(x) = power * (1 + rest), where `power` is a power of two.
struct Exponential {
  static constexpr float limit = 87;  ///< Beyond this, exp(x) or its inverse is no normal float.
  float power, rest;

  FEDENGINE_PORTABLE explicit Exponential(float x) {
    // Were each bound a constant, GCC would give each a path of its own, and blend all three.
    x = fabsf(x) > limit ? copysignf(limit, x) : x;
    // Adding this leaves the nearest whole number in a float's last bits.
    constexpr float rounder = 0x1.8p23F;
    const float rounded = x * 1.442695041F + rounder;
    const float n = rounded - rounder;
    power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(rounded) + 127) << 23);
    // x - n ln 2, with ln 2 in two parts so that the first product is exact.
    const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
    const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
    rest = r + r * r * (1.F / 2 + r * (1.F / 6 + r * tail));
  }
  FEDENGINE_PORTABLE float value() const { return power + power * rest; }
  FEDENGINE_PORTABLE float minus_one() const { return (power - 1) + power * rest; }
};

/// 1 / (1 + exp(-x))
FEDENGINE_PORTABLE float sigmoid_of(float x) {
  const float y = 1 / (1 + Exponential(-x).value());
  return x < -Exponential::limit ? 0.0F : y;
}

FEDENGINE_PORTABLE float tanh_of(float x) {
  const float grown = Exponential(2 * x).minus_one();
  return grown / (grown + 2);
}

/// ln(1 + exp(x))
FEDENGINE_PORTABLE float softplus_of(float x) {
  const float small = Exponential(-fabsf(x)).value();
  // ln(1 + small) = 2 atanh(s), whose series is short because s is at most a third.
  const float s = small / (2 + small);
  const float q = s * s;
  const float tail = 1.F / 9 + q * (1.F / 11 + q * (1.F / 13));
  const float log = 2 * s * (1 + q * (1.F / 3 + q * (1.F / 5 + q * (1.F / 7 + q * tail))));
  return (x < 0 ? 0.0F : x) + (fabsf(x) > Exponential::limit ? 0.0F : log);
}

}  // namespace fedengine::kernels
