#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <fedengine/datasets/arrays.hpp>
#include <fedengine/datasets/own_data.hpp>

namespace fedengine::datasets {
namespace {

Scaling scaling_of_floats(const Dataset& data, Normalize normalize) {
  if (normalize == Normalize::none) return {};
  const std::span values(data.inputs.data(), data.train_size * data.inputs.size(1));
  const auto [low, high] = std::ranges::minmax(values);
  if (normalize == Normalize::automatic && low >= -1 && high <= 1) return {};

  // `origin` becomes 0, and `origin + span` becomes 1.
  double origin = low;
  double span = static_cast<double>(high) - low;
  if (normalize == Normalize::symmetric) {
    origin += span /= 2;
  } else if (normalize != Normalize::unit) {
    const auto count = static_cast<double>(values.size());
    origin = std::accumulate(values.begin(), values.end(), 0.0) / count;
    double squares = 0;
    for (const double value : values) squares += (value - origin) * (value - origin);
    span = std::sqrt(squares / count);
  }
  if (low == high || span < std::numeric_limits<float>::min()) span = 1;
  return {static_cast<float>(1 / span), static_cast<float>(-origin / span)};
}

Scaling standard_scaling(const Dataset& data) {
  const std::span bytes(data.inputs.data<std::uint8_t>(), data.train_size * data.inputs.size(1));
  std::uint64_t sum = 0;
  std::uint64_t squares = 0;
  for (const std::uint64_t byte : bytes) {
    sum += byte;
    squares += byte * byte;
  }
  const auto count = static_cast<double>(bytes.size());
  const double mean = static_cast<double>(sum) / count;
  const double variance = static_cast<double>(squares) / count - mean * mean;
  const double scale = variance > 0 ? 1 / std::sqrt(variance) : 1;
  return {static_cast<float>(scale), static_cast<float>(-mean * scale)};
}

}  // namespace

Scaling scaling_for(const Dataset& data, Normalize normalize) {
  if (data.text != nullptr) return {};
  if (data.inputs.dtype() == DType::float32) return scaling_of_floats(data, normalize);
  switch (normalize) {
    case Normalize::unit:
      return {1.0F / 255, 0};
    case Normalize::symmetric:
    case Normalize::automatic:
      return symmetric_bytes;
    case Normalize::standard:
      return standard_scaling(data);
    case Normalize::none:
      break;
  }
  return {};
}

}  // namespace fedengine::datasets
