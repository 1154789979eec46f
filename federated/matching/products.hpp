#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::federated {

/// The dot products of a client's units x with the global units' sums s, or bounds on them. Cut
/// each vector into a short head and a tail. Then, by Cauchy and Schwarz,
///
///     |x . s - head(x) . head(s)| <= |tail(x)| |tail(s)|
///
/// After FedMA's first round, a unit is so like one of the sums that this rules out all the others.
/// An assignment that is the best by upper bounds, and uses only exact products, is the best by
/// the products themselves.
class UnitProducts {
 public:
  /// All exact, for contiguous [rows, size] and [columns, size]. `sums` may be undefined.
  UnitProducts(Tensor units, Tensor sums);
  /// Each row has its most promising product exact. The others are bounds, unless those leave it
  /// in doubt. `squared_sums` are the |s|^2.
  UnitProducts(Tensor units, Tensor sums, std::span<const double> squared_sums);

  const Tensor& units() const { return units_; }
  float squared_norm(Index row) const { return squares_[row]; }

  /// A product is at most upper(row)[column], and below that by at most
  /// 2 * tail(row) * sum_tails()[column]. A row that is all exact has a tail of 0.
  const float* upper(Index row) const { return upper_.data_or_null() + row * columns(); }
  float tail(Index row) const { return tails_[row]; }
  const std::vector<float>& sum_tails() const { return sum_tails_; }
  bool all_exact() const;

  /// Makes exact every row whose `chosen` column has only a bound. False if there was none. Columns
  /// past the sums need no product.
  bool refine(std::span<const Index> chosen);

 private:
  Index columns() const { return std::ssize(sum_tails_); }
  /// Turns the products of the heads into bounds. Returns whether the row is in doubt.
  bool bound_row(Index row, std::span<const float> inverse_norms);
  void make_exact(const std::vector<std::int32_t>& rows);

  Tensor units_, sums_;
  Tensor upper_;  // [rows, columns]
  std::vector<float> squares_, tails_, sum_tails_;
  std::vector<Index> exact_column_;
  int refinements_ = 0;
};

}  // namespace fedengine::federated
