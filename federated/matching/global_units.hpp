#pragma once

#include <vector>

#include <fedengine/federated/matching/products.hpp>
#include <fedengine/federated/matching/surgery.hpp>

namespace fedengine::federated {

/// The Beta-Bernoulli model of a layer (Yurochkin et al., 2019). A unit is a vector of weights with
/// its biases last. Global units are drawn around a mean m0, and clients hold noisy copies of some.
struct UnitPrior {
  double gamma = 7;   ///< How readily a new global unit is founded.
  double sigma = 1;   ///< s: the variance of a copy around its global unit.
  double sigma0 = 1;  ///< s0: the variance of a global unit around m0.
  double bias = 0.1;  ///< The last `biases` entries of m0. The others are zero.
  Index biases = 1;
};

/// Past this many global units, a client may found only one more, or as many as it needs to fit.
inline constexpr Index usual_width_limit = 700;

/// What a client's units score by joining each global unit, or by founding new ones.
struct UnitScores {
  Index columns;               ///< The existing units, then the first new one, the second, ...
  std::vector<double> values;  ///< [units, columns]
};

/// A layer's global units, on the host. Unit i is known by the sum and the number c_i of its
/// members:
///
///     T_i = m0 / s0 + sum / s        P_i = 1 / s0 + c_i / s
class GlobalUnits {
 public:
  /// None yet, for units of `size` numbers from this many `clients`.
  GlobalUnits(const UnitPrior& prior, Index clients, Index size);

  Index width() const { return std::ssize(counts_); }

  /// With gain(x, T, P) = |T + x / s|^2 / (P + 1 / s) - |T|^2 / P and K clients, each row x of
  /// `units` scores
  ///
  ///     gain(x, T_i, P_i) + ln(c / (K - c)),  c = min(c_i, 10)     by joining unit i
  ///     gain(x, m0 / s0, 1 / s0) + 2 ln(gamma / (K q))             as the q-th new unit
  ///
  /// New units that cannot be part of the best assignment are left out.
  UnitScores scores(const Tensor& units) const;

  /// The same in two steps. Where a product is only `bounded`, the score is an upper bound too.
  UnitProducts products(const Tensor& units, bool bounded) const;
  void score(const UnitProducts& products, UnitScores& scores) const;

  /// Makes the rows of `units` members. New units are numbered on from width(), in row order.
  void add(const Tensor& units, const UnitMap& map);

  /// Undoes add(), and deletes the units that this empties. Returns each unit's new number, or -1.
  UnitMap remove(const Tensor& units, const UnitMap& map);

  /// [width, size]: the means of the members or, if `shrunken` toward m0, T_i / P_i.
  Tensor means(bool shrunken) const;

 private:
  float* sum(Index unit) const { return sums_.data() + unit * size_; }
  double sum_of_biases(const float* unit) const;
  void accumulate(const Tensor& units, const UnitMap& map, int sign);

  UnitPrior prior_;
  Index clients_, size_;
  Tensor sums_;  // [at least width, size]
  std::vector<double> squared_norms_;
  std::vector<Index> counts_;
};

}  // namespace fedengine::federated
