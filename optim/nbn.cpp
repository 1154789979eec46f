#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <fedengine/engine/error.hpp>
#include <fedengine/optim/nbn_algebra.hpp>

namespace fedengine::optim {
namespace {

Ancestry ancestry_of(Index output, const NbnProblem& problem) {
  const Topology& topology = problem.topology;
  Ancestry ancestry;
  std::vector<bool> feeds(topology.signals());
  feeds[output] = true;
  for (Index j = output - topology.inputs; j >= 0; --j) {
    if (!feeds[topology.inputs + j]) continue;
    ancestry.neurons.push_back(j);
    for (const Index source : topology.neurons[j].sources) feeds[source] = true;
  }
  for (Index j = 0; j < std::ssize(topology.neurons); ++j) {
    if (!feeds[topology.inputs + j]) continue;
    add_weights(ancestry.runs, problem.first_weight[j], problem.first_weight[j + 1]);
  }
  return ancestry;
}

NbnProblem make_problem(Topology topology, Patterns patterns) {
  validate(topology);
  if (patterns.count < 1 || !patterns.read) throw InputError("nbn: there are no patterns");
  NbnProblem problem{std::move(topology), std::move(patterns), {0}};
  for (const Neuron& neuron : problem.topology.neurons) {
    problem.first_weight.push_back(problem.weights() + std::ssize(neuron.sources) + 1);
  }
  for (const Index output : problem.topology.outputs) {
    problem.ancestries.push_back(ancestry_of(output, problem));
  }
  return problem;
}

}  // namespace

Patterns patterns_in(const Topology& topology, std::vector<double> inputs,
                     std::vector<double> targets) {
  validate(topology);
  const Index count = std::ssize(inputs) / topology.inputs;
  if (std::ssize(inputs) != count * topology.inputs ||
      std::ssize(targets) != count * std::ssize(topology.outputs)) {
    throw InputError(
        fmt::format("nbn: wanted {} inputs and {} targets for each pattern, got {} and {} in all",
                    topology.inputs, topology.outputs.size(), inputs.size(), targets.size()));
  }
  // Shared, so that many trials can each have a copy of the result.
  const auto tables = std::make_shared<const std::pair<std::vector<double>, std::vector<double>>>(
      std::move(inputs), std::move(targets));
  return {count, [=](Index first, Index rows, std::span<double> x, std::span<double> t) {
            std::copy_n(&tables->first[first * (std::ssize(x) / rows)], x.size(), x.begin());
            std::copy_n(&tables->second[first * (std::ssize(t) / rows)], t.size(), t.begin());
          }};
}

Nbn::Nbn(Topology topology, Patterns patterns)
    : algebra_(make_algebra(make_problem(std::move(topology), std::move(patterns)))) {}
Nbn::Nbn(Nbn&&) noexcept = default;
Nbn& Nbn::operator=(Nbn&&) noexcept = default;
Nbn::~Nbn() = default;

double Nbn::step(NbnState& state) {
  if (!(state.mu > 0)) throw InputError(fmt::format("nbn: mu must be positive, not {}", state.mu));
  if (state.stopped()) return error(state.weights);

  const double before = algebra_->accumulate(checked(state.weights));
  std::vector<double> moved(state.weights.size());
  for (; !state.stopped(); state.mu = std::min(state.mu * 10, NbnState::most_mu)) {
    if (!algebra_->solve(state.mu, state.weights.data(), moved.data())) continue;
    if (const double after = error(moved); after < before) {
      state = {std::move(moved), std::max(state.mu / 10, NbnState::least_mu)};
      return after;
    }
  }
  return before;
}

double Nbn::error(std::span<const double> weights) {
  return algebra_->evaluate(checked(weights), nullptr);
}

std::vector<double> Nbn::outputs(std::span<const double> weights) {
  const NbnProblem& problem = algebra_->problem();
  std::vector<double> all(problem.patterns.count * problem.topology.outputs.size());
  algebra_->evaluate(checked(weights), all.data());
  return all;
}

NormalEquations Nbn::normal_equations(std::span<const double> weights) {
  algebra_->accumulate(checked(weights));
  NormalEquations equations{std::vector<double>(weights.size() * weights.size()),
                            std::vector<double>(weights.size())};
  algebra_->read(equations.q.data(), equations.g.data());
  return equations;
}

const double* Nbn::checked(std::span<const double> weights) const {
  const Index wanted = algebra_->problem().weights();
  if (std::ssize(weights) == wanted) return weights.data();
  throw InputError(fmt::format("nbn: wanted {} weights, got {}", wanted, weights.size()));
}

void refuse_nbn_on_clients() {
  throw InputError(
      "nbn takes each step on the whole training set, so it cannot run on clients or batches; use "
      "`fedengine train`");
}

}  // namespace fedengine::optim
