#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <fedengine/optim/nbn_topology.hpp>

namespace fedengine::optim {

/// Training patterns, which are read a block at a time and never all held.
struct Patterns {
  static constexpr Index block = 256;

  Index count = 0;
  /// Writes the inputs [rows, inputs] and the targets [rows, outputs] of at most `block` patterns,
  /// from number `first` on. It must give the same ones every time.
  std::function<void(Index first, Index rows, std::span<double> inputs, std::span<double> targets)>
      read;
};

/// Patterns that are in memory, a row of each table for each.
Patterns patterns_in(const Topology& topology, std::vector<double> inputs,
                     std::vector<double> targets);

/// All that lasts from one iteration to the next.
struct NbnState {
  static constexpr double least_mu = 1e-15;
  static constexpr double most_mu = 1e15;

  std::vector<double> weights;
  double mu = 0.01;

  /// No step lowers the error, so the weights will not change again.
  bool stopped() const { return mu >= most_mu; }
};

/// J^T J x = J^T e, for the Jacobian J of every pattern's outputs and their errors e.
struct NormalEquations {
  std::vector<double> q;  ///< J^T J, [weights, weights].
  std::vector<double> g;  ///< J^T e
};

class NbnAlgebra;

/// The neuron-by-neuron form of Levenberg-Marquardt (Wilamowski and Yu, 2010), in double precision.
/// It minimises the sum of e^2 over all patterns and outputs, with e = target - output. For each:
///
///     delta_j = slope_j * ([j is that output] + sum over the k that read j of w_kj delta_k)
///     r[w_ji] = delta_j y_i        Q += r r^T        g += e r
///
/// Then w += (Q + mu I)^-1 g. If that lowers the error, mu falls tenfold; if not, the step is
/// undone and tried again with ten times the mu. The Jacobian, whose rows are the r, is never
/// stored.
///
///     const Topology cascade = bridged(7, {1, 1, 1, 1}, 1);
///     Nbn nbn(cascade, patterns_in(cascade, inputs, targets));
///     NbnState state{initial_weights};
///     while (nbn.step(state) > 0.01 && !state.stopped()) {}
///
/// Each Nbn is for one thread at a time, and shares nothing with others. Large products use the
/// threads that are idle, whose number does not change the results.
class Nbn {
 public:
  Nbn(Topology topology, Patterns patterns);
  Nbn(Nbn&&) noexcept;
  Nbn& operator=(Nbn&&) noexcept;
  ~Nbn();

  /// One iteration. Returns the error that it leaves.
  double step(NbnState& state);

  /// The sum of squared errors.
  double error(std::span<const double> weights);
  /// [patterns, outputs]
  std::vector<double> outputs(std::span<const double> weights);
  NormalEquations normal_equations(std::span<const double> weights);

 private:
  const double* checked(std::span<const double> weights) const;

  std::unique_ptr<NbnAlgebra> algebra_;
};

/// Its name among the optimisers.
inline constexpr const char* nbn_name = "nbn";

/// Throws the InputError that says why it cannot take the place of an Optimizer.
[[noreturn]] void refuse_nbn_on_clients();

}  // namespace fedengine::optim
