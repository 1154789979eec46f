#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <fedengine/optim/nbn.hpp>

// What keeps Eigen to one source file. It is no part of the library's interface.
namespace fedengine::optim {

/// Consecutive weights.
struct WeightRun {
  Index first, size;
};

/// Appends the weights from `first` up to `end`, in runs no longer than suits a tile of Q.
void add_weights(std::vector<WeightRun>& runs, Index first, Index end);

/// What one output depends on. The rest of its rows of the Jacobian are zero.
struct Ancestry {
  std::vector<Index> neurons;   ///< From its own back towards the inputs.
  std::vector<WeightRun> runs;  ///< Their weights, in ascending order.
};

struct NbnProblem {
  Topology topology;
  Patterns patterns;
  std::vector<Index> first_weight;   ///< Of each neuron, and then their total.
  std::vector<Ancestry> ancestries;  ///< Of each output.

  Index weights() const { return first_weight.back(); }
};

class NbnAlgebra {
 public:
  explicit NbnAlgebra(NbnProblem problem) : problem_(std::move(problem)) {}
  NbnAlgebra(const NbnAlgebra&) = delete;
  NbnAlgebra& operator=(const NbnAlgebra&) = delete;
  virtual ~NbnAlgebra() = default;

  const NbnProblem& problem() const { return problem_; }

  /// Returns the sum of squared errors, and writes the outputs unless that is null.
  virtual double evaluate(const double* weights, double* outputs) = 0;
  /// Returns the same sum, and keeps Q and g.
  virtual double accumulate(const double* weights) = 0;
  /// Writes weights + (Q + mu I)^-1 g, unless the factorisation fails.
  virtual bool solve(double mu, const double* weights, double* moved) = 0;
  virtual void read(double* q, double* g) const = 0;

 private:
  NbnProblem problem_;
};

std::unique_ptr<NbnAlgebra> make_algebra(NbnProblem problem);

}  // namespace fedengine::optim
