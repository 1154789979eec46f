// NBN's arithmetic, on a block of patterns at a time. Each y_j, delta_j and r[w] of the formulas is
// a column with a row for each pattern.
//
// Eigen chooses its vector instructions as it is compiled, so this file may be compiled twice (see
// CMakeLists.txt). It must instantiate nothing sizeable outside Eigen, or the linker might give the
// wider copy to the whole program. Eigen's results can depend on alignment, so all that it computes
// with is in its own matrices.

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include <fedengine/kernels/cpu/parallel.hpp>
#include <fedengine/optim/nbn_algebra.hpp>

namespace fedengine::optim::FEDENGINE_NBN_BUILD {
namespace {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

class Algebra final : public NbnAlgebra {
 public:
  using NbnAlgebra::NbnAlgebra;

  double evaluate(const double* weights, double* outputs) override {
    return for_each_block(weights, [&](Index first) {
      for (Index i = 0; outputs != nullptr && i < rows_ * outputs_; ++i) {
        outputs[first * outputs_ + i] = y_(i / outputs_, topology_.outputs[i % outputs_]);
      }
    });
  }

  double accumulate(const double* weights) override {
    r_.resize(capacity_, weights_);
    q_.setZero(weights_, weights_);
    g_.setZero(weights_);
    return for_each_block(weights, [&](Index /*first*/) {
      for (Index output = 0; output < outputs_; ++output) {
        find_jacobian_rows(weights, problem().ancestries[output].neurons);
        add_products(output, problem().ancestries[output].runs);
      }
    });
  }

  bool solve(double mu, const double* weights, double* moved) override {
    factor_ = q_;
    factor_.diagonal().array() += mu;
    const Eigen::LLT<Eigen::Ref<Matrix>> cholesky(factor_);
    if (cholesky.info() != Eigen::Success) return false;
    const Vector x = cholesky.solve(g_);
    for (Index i = 0; i < weights_; ++i) moved[i] = weights[i] + x[i];
    return true;
  }

  void read(double* q, double* g) const override {
    for (Index i = 0; i < weights_; ++i) {
      g[i] = g_[i];
      for (Index j = 0; j <= i; ++j) q[i * weights_ + j] = q[j * weights_ + i] = q_(i, j);
    }
  }

 private:
  auto column(Matrix& matrix, Index index) const { return matrix.col(index).head(rows_).array(); }
  auto y(Index signal) { return column(y_, signal); }
  auto delta(Index neuron) { return column(delta_, neuron); }
  auto r(Index weight) { return column(r_, weight); }
  auto e(Index output) { return column(e_, output); }

  // Calls `visit` with each block's signals and errors in place. Returns the sum of squared errors.
  template <class Visit>
  double for_each_block(const double* weights, const Visit& visit) {
    const Patterns& patterns = problem().patterns;
    double sum = 0;
    for (Index first = 0; first < patterns.count; first += capacity_) {
      rows_ = std::min(capacity_, patterns.count - first);
      patterns.read(first, rows_, std::span(read_inputs_.data(), rows_ * inputs_),
                    std::span(read_targets_.data(), rows_ * outputs_));
      y_.topLeftCorner(rows_, inputs_) = read_inputs_.topRows(rows_);
      find_signals(weights);
      for (Index output = 0; output < outputs_; ++output) {
        e(output) = read_targets_.col(output).head(rows_).array() - y(topology_.outputs[output]);
        sum += e(output).square().sum();
      }
      visit(first);
    }
    return sum;
  }

  void find_signals(const double* weight) {
    for (Index signal = inputs_; const Neuron& neuron : topology_.neurons) {
      auto net = y(signal++);
      net.setConstant(weight[neuron.sources.size()]);
      for (const Index source : neuron.sources) net += *weight++ * y(source);
      ++weight;
      // Eigen has a vector exp() for doubles, but not in every version a tanh().
      if (neuron.activation == Activation::tanh) net = 1 - 2 / ((2 * net).exp() + 1);
      if (neuron.activation == Activation::relu) net = (net < 0).select(0, net);
    }
  }

  void find_jacobian_rows(const double* weights, const std::vector<Index>& ancestors) {
    for (const Index j : ancestors) delta(j).setConstant(j == ancestors.front() ? 1 : 0);
    for (const Index j : ancestors) {
      const Neuron& neuron = topology_.neurons[j];
      const auto y_j = y(inputs_ + j);
      if (neuron.activation == Activation::tanh) delta(j) *= 1 - y_j.square();
      if (neuron.activation == Activation::relu) delta(j) = (y_j > 0).select(delta(j), 0);
      Index w = problem().first_weight[j];
      for (const Index i : neuron.sources) {
        r(w) = delta(j) * y(i);
        if (i >= inputs_) delta(i - inputs_) += weights[w] * delta(j);
        ++w;
      }
      r(w) = delta(j);
    }
  }

  // Q's lower triangle has a tile for each pair of runs, and one thread adds to the whole of a
  // tile.
  void add_products(Index output, const std::vector<WeightRun>& runs) {
    const Index tiles = std::ssize(runs) * (std::ssize(runs) + 1) / 2;
    const Index work = tiles * runs.front().size * runs.front().size * rows_ / 8;
    kernels::cpu::parallel_ranges(tiles, work, [&](Index begin, Index end) {
      for (Index tile = begin; tile < end; ++tile) {
        Index row = 0;
        Index place = tile;
        while (place > row) place -= ++row;
        add_tile(output, runs[row], runs[place]);
      }
    });
  }

  void add_tile(Index output, WeightRun down, WeightRun across) {
    const auto left = r_.block(0, down.first, rows_, down.size).transpose();
    auto tile = q_.block(down.first, across.first, down.size, across.size);
    if (down.first == across.first) {
      tile.selfadjointView<Eigen::Lower>().rankUpdate(left);
      for (Index w = down.first; w < down.first + down.size; ++w) g_[w] += (e(output) * r(w)).sum();
    } else {
      tile.noalias() += left * r_.block(0, across.first, rows_, across.size);
    }
  }

  const Topology& topology_ = problem().topology;
  Index inputs_ = topology_.inputs;
  Index outputs_ = std::ssize(topology_.outputs);
  Index weights_ = problem().weights();
  Index capacity_ = Patterns::block;
  Index rows_ = 0;  // In the present block.

  RowMajor read_inputs_{capacity_, inputs_};
  RowMajor read_targets_{capacity_, outputs_};
  Matrix y_{capacity_, topology_.signals()};
  Matrix delta_{capacity_, std::ssize(topology_.neurons)};
  Matrix e_{capacity_, outputs_};
  // These are left empty by an Nbn that only evaluates.
  Matrix r_;
  Matrix q_;
  Vector g_;
  Matrix factor_;
};

}  // namespace

std::unique_ptr<NbnAlgebra> make_algebra(NbnProblem&& problem) {
  return std::make_unique<Algebra>(std::move(problem));
}

}  // namespace fedengine::optim::FEDENGINE_NBN_BUILD
