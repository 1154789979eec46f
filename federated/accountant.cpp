#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include <fedengine/federated/accountant.hpp>

namespace fedengine::federated {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// ln(exp(a) + exp(b))
double log_sum(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == -infinity ? high : high + std::log1p(std::exp(low - high));
}

// The logarithm of the chance that a standard normal exceeds z. Far out, erfc underflows.
double log_tail(double z) {
  if (z < 30) return std::log(std::erfc(z / std::numbers::sqrt2) / 2);
  return -z * z / 2 - std::log(z * std::sqrt(2 * std::numbers::pi)) + std::log1p(-1 / (z * z));
}

// A bound on ln E[(1 - q + q exp((2z - 1) / (2 sigma^2)))^order] over z ~ N(0, sigma^2). On each
// side of the z at which its two terms are equal, the power is a binomial series in the smaller,
// whose terms are Gaussian tails. Taking every term as positive keeps it a bound, and a series that
// is slow to converge is given up. Both are as in the dp-accounting package.
double log_moment(double q, double sigma, double order) {
  const double crossing = sigma * sigma * std::log(1 / q - 1) + 0.5;
  const auto term = [&](double power, double side) {
    return power * std::log(q) + (order - power) * std::log1p(-q) +
           power * (power - 1) / (2 * sigma * sigma) + log_tail(side * (power - crossing) / sigma);
  };
  const bool finite_series = order == std::floor(order);
  double total = -infinity;
  double previous = -infinity;
  double log_binomial = 0;
  for (int count = 0; finite_series || count < 1000; ++count) {
    const double i = count;
    const double below = log_binomial + term(i, 1);
    const double above = log_binomial + term(order - i, -1);
    total = log_sum(total, log_sum(below, above));
    const double latest = std::max(below, above);
    if (finite_series ? i == order : latest < std::min(previous, total - 30)) return total;
    previous = latest;
    log_binomial += std::log(std::abs(order - i) / (i + 1));
  }
  return infinity;
}

}  // namespace

Accountant::Accountant(double rate, double noise) {
  const auto add = [&](double order) {
    bounds_.push_back({order, rate < 1 ? log_moment(rate, noise, order) / (order - 1)
                                       : order / (2 * noise * noise)});
  };
  for (int tenths = 11; tenths < 110; ++tenths) add(tenths / 10.0);
  for (int order = 11; order < 64; ++order) add(order);
  for (int order = 128; order <= 1024; order *= 2) add(order);
}

double Accountant::epsilon(Index rounds, double delta) const {
  if (rounds == 0) return 0;
  double least = infinity;
  for (const auto [order, divergence] : bounds_) {
    // Divergences add up over rounds.
    const double total = static_cast<double>(rounds) * std::max(divergence, 0.0);
    // So small a one leaves the two outcomes within delta in total variation.
    if (-std::expm1(-total) < delta * delta) return 0;
    // Canonne, Kamath and Steinke, 2020.
    least = std::min(least, total + std::log1p(-1 / order) - std::log(delta * order) / (order - 1));
  }
  return std::max(least, 0.0);
}

}  // namespace fedengine::federated
