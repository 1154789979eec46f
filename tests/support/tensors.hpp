#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <ostream>
#include <string>
#include <vector>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/safetensors.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine {

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  return out << shape.str();
}

namespace testing {

using Floats = std::vector<float>;
using Integers = std::vector<std::int32_t>;

/// 0, 1, 2, ... in row-major order.
inline Tensor counting(const Shape& shape, Device device = {}) {
  Floats values(shape.numel());
  std::iota(values.begin(), values.end(), 0.0F);
  return Tensor::from(values, shape, device);
}

/// Uniform within 1 of zero.
inline Tensor noise(const Shape& shape, std::uint64_t seed, Device device = {}) {
  Random random(seed);
  return Tensor::uniform(shape, -1, 1, random, device);
}

inline Tensor integers(const Integers& values, Device device = {}) {
  return Tensor::from(values, {std::ssize(values)}, device);
}

/// The largest |got - wanted| / (1 + |wanted|), or NaN if there is one or the shapes differ.
inline double difference(const Tensor& got, const Tensor& wanted) {
  if (got.shape() != wanted.shape()) return std::numeric_limits<double>::quiet_NaN();
  const Floats a = got.to_vector();
  const Floats b = wanted.to_vector();
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double error = std::abs(double{a[i]} - b[i]) / (1 + std::abs(b[i]));
    if (std::isnan(error) || error > largest) largest = error;
  }
  return largest;
}

/// The message of the InputError that `work` throws.
template <class Work>
std::string refusal(const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace testing
}  // namespace fedengine

/// Checks that `expression` throws an InputError whose message contains `text`.
#define CHECK_REFUSED(expression, text) \
  CHECK_THAT(fedengine::testing::refusal([&] { (void)(expression); }), ContainsSubstring(text))
