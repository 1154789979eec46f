#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

inline constexpr int philox_rounds = 10;
inline constexpr std::uint32_t philox_factor0 = 0xD2511F53, philox_factor1 = 0xCD9E8D57;
inline constexpr std::uint32_t philox_key_step0 = 0x9E3779B9, philox_key_step1 = 0xBB67AE85;

/// Philox4x32-10 (Salmon et al., 2011): 128 random bits as a pure function of a key and a counter,
/// so that any thread of any device can compute any part of a stream.
FEDENGINE_PORTABLE std::array<std::uint32_t, 4> philox(std::uint64_t key, std::uint64_t counter,
                                                       std::uint64_t stream = 0) {
  auto k0 = static_cast<std::uint32_t>(key);
  auto k1 = static_cast<std::uint32_t>(key >> 32);
  auto c0 = static_cast<std::uint32_t>(counter);
  auto c1 = static_cast<std::uint32_t>(counter >> 32);
  auto c2 = static_cast<std::uint32_t>(stream);
  auto c3 = static_cast<std::uint32_t>(stream >> 32);
  for (int round = 0; round < philox_rounds; ++round) {
    const std::uint64_t p0 = std::uint64_t{philox_factor0} * c0;
    const std::uint64_t p1 = std::uint64_t{philox_factor1} * c2;
    c0 = static_cast<std::uint32_t>(p1 >> 32) ^ c1 ^ k0;
    c2 = static_cast<std::uint32_t>(p0 >> 32) ^ c3 ^ k1;
    c1 = static_cast<std::uint32_t>(p1);
    c3 = static_cast<std::uint32_t>(p0);
    k0 += philox_key_step0;
    k1 += philox_key_step1;
  }
  return {c0, c1, c2, c3};
}

/// The key of an independent stream, numbered `branch`, below `key`.
FEDENGINE_PORTABLE std::uint64_t derive_key(std::uint64_t key, std::uint64_t branch) {
  const auto bits = philox(key, branch, ~std::uint64_t{0});
  return std::uint64_t{bits[1]} << 32 | bits[0];
}

/// Uniform on [0, 1).
FEDENGINE_PORTABLE float unit_float(std::uint32_t bits) {
  return static_cast<float>(static_cast<std::int32_t>(bits >> 8)) * 0x1p-24F;
}

/// Uniform on (0, 1], with steps of 2^-31 near zero, where a logarithm needs them.
FEDENGINE_PORTABLE float positive_unit_float(std::uint32_t bits) {
  return (static_cast<float>(static_cast<std::int32_t>(bits >> 1)) + 0.5F) * 0x1p-31F;
}

/// Uniform on [-pi, pi).
FEDENGINE_PORTABLE float angle_of(std::uint32_t bits) {
  return (unit_float(bits) - 0.5F) * 6.283185307F;
}

// The kernels below take x and y of [clients, size]. The random bits of client k's element i are
// philox(keys[k], i / 4, stream)[i % 4].

/// y = x * (kept ? 1 / (1 - probability) : 0), where those with unit_float(bits) >= probability are
/// kept. The same call on a gradient is the backward pass.
struct Dropout {
  static constexpr std::string_view name = "dropout";
  Index clients, size;
  float probability;  ///< In [0, 1).
  const std::uint64_t* keys;
  std::uint64_t stream;
  const float* x;
  float* y;
};

/// y = unit_float(bits) < x ? 1 : 0.
struct Bernoulli {
  static constexpr std::string_view name = "bernoulli";
  Index clients, size;
  const std::uint64_t* keys;
  std::uint64_t stream;
  const float* x;
  float* y;

  FEDENGINE_PORTABLE static float sample(float probability, std::uint32_t bits) {
    const float u = unit_float(bits);
    return u < probability ? 1.0F : (u >= probability ? 0.0F : probability);
  }
};

/// y = x + scale * z, for standard normal z, by Box and Muller's method. Elements 2j and 2j + 1 get
/// the cosine and the sine of angle_of(the second's bits), times the radius
/// sqrt(-2 ln positive_unit_float(the first's bits)), which reaches 6.66.
struct AddNoise {
  static constexpr std::string_view name = "add_noise";
  Index clients, size;
  float scale;
  const std::uint64_t* keys;
  std::uint64_t stream;
  const float* x;
  float* y;
};

}  // namespace fedengine::kernels
