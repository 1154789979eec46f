#pragma once

#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::federated {

/// The privacy cost of the sampled Gaussian mechanism, by Renyi differential privacy (Mironov,
/// Talwar and Zhang, 2019). Neighbouring data sets differ by the presence of one client.
class Accountant {
 public:
  /// In a round, each client takes part on its own with probability `rate`, and the sum of their
  /// updates gets noise of `noise` times the largest norm that one can have.
  Accountant(double rate, double noise);

  /// The least epsilon for which so many rounds are known to be (epsilon, delta)-private.
  double epsilon(Index rounds, double delta) const;

 private:
  struct Bound {
    double order, divergence;  // Of one round.
  };
  std::vector<Bound> bounds_;
};

}  // namespace fedengine::federated
