#include <bit>
#include <cmath>
#include <cstdlib>

#include <fedengine/engine/ops.hpp>
#include <fedengine/kernels/threads.hpp>
#include <fedengine/optim/nbn.hpp>
#include <fedengine/optim/recipe.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/tensors.hpp>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace fedengine::optim {
namespace {

using Doubles = std::vector<double>;

// Within `bound` of zero, and exact as floats.
Doubles draw(Index count, std::uint64_t seed, float bound = 1) {
  Random random(seed);
  Doubles values(count);
  for (double& value : values) value = random.uniform(-bound, bound);
  return values;
}

// As testing::difference().
double difference(const Doubles& got, const Doubles& wanted) {
  double largest = got.size() == wanted.size() ? 0 : NAN;
  for (std::size_t i = 0; i < std::min(got.size(), wanted.size()); ++i) {
    const double error = std::abs(got[i] - wanted[i]) / (1 + std::abs(wanted[i]));
    if (std::isnan(error) || error > largest) largest = error;
  }
  return largest;
}

// Any wiring: each kind of neuron, repeated sources, neurons that nothing reads, and an output that
// feeds another.
Topology tangle(std::uint64_t seed) {
  Random random(seed);
  Topology topology{.inputs = 3, .outputs = {11, 6, 10}};
  for (int j = 0; j < 9; ++j) {
    Neuron neuron{static_cast<Activation>((j + seed) % 3)};
    for (Index i = random.below(6); i > 0; --i) {
      neuron.sources.push_back(random.below(topology.signals()));
    }
    topology.neurons.push_back(neuron);
  }
  topology.neurons.back().sources.push_back(6);
  return topology;
}

Doubles plain_outputs(const Topology& topology, const Doubles& weights, Doubles y) {
  const double* weight = weights.data();
  for (const Neuron& neuron : topology.neurons) {
    double net = 0;
    for (const Index source : neuron.sources) net += *weight++ * y[source];
    net += *weight++;
    if (neuron.activation == Activation::tanh) net = std::tanh(net);
    y.push_back(neuron.activation == Activation::relu ? std::max(net, 0.0) : net);
  }
  Doubles outputs;
  for (const Index signal : topology.outputs) outputs.push_back(y[signal]);
  return outputs;
}

// With one pattern, and an error of 1 at one output, g is that output's row.
Doubles jacobian_row(const Topology& topology, const Doubles& weights, const Doubles& x,
                     std::size_t output) {
  Doubles targets = plain_outputs(topology, weights, x);
  targets[output] += 1;
  return Nbn(topology, patterns_in(topology, x, targets)).normal_equations(weights).g;
}

Doubles row_by_differences(const Topology& topology, Doubles weights, const Doubles& x,
                           std::size_t output) {
  constexpr double step = 0x1p-20;
  Doubles row;
  for (double& weight : weights) {
    weight += step;
    const double above = plain_outputs(topology, weights, x)[output];
    weight -= 2 * step;
    row.push_back((above - plain_outputs(topology, weights, x)[output]) / (2 * step));
    weight += step;
  }
  return row;
}

Doubles row_by_autograd(const Topology& topology, const Doubles& weights, const Doubles& x,
                        std::size_t output) {
  const Tensor w =
      Tensor::from(testing::Floats(weights.begin(), weights.end()), {std::ssize(weights)})
          .with_grad();
  std::vector<Tensor> y;
  for (const double value : x) y.push_back(Tensor::full({}, static_cast<float>(value)));
  for (Index at = 0; const Neuron& neuron : topology.neurons) {
    Tensor net = w.select(0, at + std::ssize(neuron.sources));
    for (const Index source : neuron.sources) net = net + w.select(0, at++) * y[source];
    ++at;
    if (neuron.activation == Activation::tanh) net = tanh(net);
    y.push_back(neuron.activation == Activation::relu ? relu(net) : net);
  }
  y[topology.outputs[output]].backward();
  const testing::Floats row = w.grad().to_vector();
  return {row.begin(), row.end()};
}

Patterns noise_for(const Topology& topology, Index count) {
  return patterns_in(topology, draw(count * topology.inputs, 1),
                     draw(count * std::ssize(topology.outputs), 2));
}

Patterns parity_patterns(const Topology& topology) {
  Doubles inputs;
  Doubles targets;
  for (unsigned pattern = 0; pattern < 1U << topology.inputs; ++pattern) {
    for (Index bit = 0; bit < topology.inputs; ++bit)
      inputs.push_back((pattern >> bit & 1U) == 1 ? 1 : -1);
    targets.push_back(std::popcount(pattern) % 2 == 1 ? 1 : -1);
  }
  return patterns_in(topology, inputs, targets);
}

}  // namespace

TEST_CASE("NBN's Jacobian rows match finite differences and autograd") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const Topology topology = seed == 0 ? bridged(3, {2, 3}, 3, Activation::tanh) : tangle(seed);
    const Doubles weights = draw(topology.weights(), seed);
    const Doubles x = draw(3, 100 + seed);
    for (std::size_t output = 0; output < 3; ++output) {
      const Doubles row = jacobian_row(topology, weights, x, output);
      CHECK(difference(row, row_by_differences(topology, weights, x, output)) < 1e-8);
      CHECK(difference(row, row_by_autograd(topology, weights, x, output)) < 1e-5);
    }
  }
}

TEST_CASE("NBN's Q is J^T J and its g is J^T e") {
  // The first has several blocks of patterns, and the second several tiles of Q.
  for (const auto& [topology, count] :
       {std::pair(tangle(5), 2 * Patterns::block + 3), std::pair(layered(3, {50}, 2), Index{5})}) {
    const Index size = topology.weights();
    const Doubles weights = draw(size, 3);
    const Doubles inputs = draw(count * 3, 4);
    const Doubles targets = draw(count * std::ssize(topology.outputs), 5);
    NormalEquations wanted{Doubles(size * size), Doubles(size)};
    Doubles outputs;
    double error = 0;
    for (Index p = 0; p < count; ++p) {
      const Doubles x(inputs.begin() + 3 * p, inputs.begin() + 3 * p + 3);
      for (std::size_t o = 0; const double y : plain_outputs(topology, weights, x)) {
        const double e = targets[outputs.size()] - y;
        outputs.push_back(y);
        error += e * e;
        const Doubles r = jacobian_row(topology, weights, x, o++);
        for (Index i = 0; i < size; ++i) {
          wanted.g[i] += e * r[i];
          for (Index j = 0; j < size; ++j) wanted.q[i * size + j] += r[i] * r[j];
        }
      }
    }
    Nbn nbn(topology, patterns_in(topology, inputs, targets));
    const NormalEquations got = nbn.normal_equations(weights);
    CHECK(difference(got.q, wanted.q) < 1e-11);
    CHECK(difference(got.g, wanted.g) < 1e-11);
    CHECK(difference(nbn.outputs(weights), outputs) < 1e-13);
    CHECK_THAT(nbn.error(weights), WithinRel(error, 1e-13));
  }
}

TEST_CASE("NBN's step solves (Q + mu I) x = g") {
  // One panel of the factorisation, one and a bit, and several of them and of the tiles.
  for (const Topology& topology : {layered(47, {}, 1), layered(48, {}, 1), bridged(5, {40}, 3)}) {
    Nbn nbn(topology, noise_for(topology, 70));
    const Doubles start = draw(topology.weights(), 9, 0.3F);
    const auto [q, g] = nbn.normal_equations(start);
    NbnState state{start, 1};
    nbn.step(state);
    Doubles product(start.size());
    for (std::size_t i = 0; i < start.size(); ++i) {
      for (std::size_t j = 0; j < start.size(); ++j) {
        const double damping = i == j ? 10 * state.mu : 0;
        product[i] += (q[i * start.size() + j] + damping) * (state.weights[j] - start[j]);
      }
    }
    CHECK(difference(product, g) < 1e-11);
  }
}

TEST_CASE("NBN takes a linear neuron to least squares in one step") {
  // The line through (0, 1), (1, 3), (2, 4), (3, 8) is 2.2 x + 0.7, and misses by 1.8.
  const Topology neuron = layered(1, {}, 1);
  Nbn nbn(neuron, patterns_in(neuron, {0, 1, 2, 3}, {1, 3, 4, 8}));
  NbnState state{{-5, 9}, 1e-12};
  CHECK_THAT(nbn.step(state), WithinAbs(1.8, 1e-10));
  CHECK(difference(state.weights, {2.2, 0.7}) < 1e-10);
  CHECK_THAT(state.mu, WithinRel(1e-13, 1e-9));

  // Nothing is left to gain, so mu climbs to its bound, and stays.
  for (int i = 0; i < 10; ++i) nbn.step(state);
  REQUIRE(state.stopped());
  const NbnState last = state;
  CHECK_THAT(nbn.step(state), WithinAbs(1.8, 1e-10));
  CHECK(state.weights == last.weights);
  CHECK(state.mu == NbnState::most_mu);
}

TEST_CASE("every step that NBN accepts lowers the error") {
  const Topology topology = bridged(2, {3, 3}, 2);
  Nbn nbn(topology, noise_for(topology, 60));
  NbnState state{draw(topology.weights(), 6), 1e-9};
  double before = nbn.error(state.weights);
  bool retried = false;
  for (int i = 0; i < 40; ++i) {
    const double mu = state.mu;
    const double after = nbn.step(state);
    CHECK(after < std::exchange(before, after));
    CHECK(after == nbn.error(state.weights));
    retried = retried || state.mu > mu / 2;
  }
  CHECK(retried);
}

TEST_CASE("NBN takes a failed factorisation or a NaN as a rejection") {
  // The two weights' Q is 2^60 in every place, which swallows a small mu.
  const Topology twice{1, {{Activation::linear, {0, 0}}}, {1}};
  NbnState state{{0, 0, 0}, NbnState::least_mu};
  CHECK(Nbn(twice, patterns_in(twice, {0x1p30}, {1})).step(state) < 1e-6);
  CHECK(state.mu > 1);

  const Topology network = bridged(1, {1}, 1);
  state = {draw(network.weights(), 1)};
  CHECK(std::isnan(Nbn(network, patterns_in(network, {1, NAN}, {1, 1})).step(state)));
  CHECK(state.stopped());
  CHECK(state.weights == draw(network.weights(), 1));
}

TEST_CASE("NBN's tanh saturates without overflow") {
  const Topology neuron = layered(1, {}, 1, Activation::tanh);
  Nbn nbn(neuron, patterns_in(neuron, {1e300, -1e300, 400, -400, 0}, Doubles(5)));
  CHECK(nbn.outputs(Doubles{1, 0}) == Doubles{1, -1, 1, -1, 0});
}

TEST_CASE("NBN gives the same bits on any number of threads") {
  const Topology topology = bridged(4, {12, 12, 12}, 2);
  const auto trained = [&](int threads) {
    NbnState state{draw(topology.weights(), 7, 0.3F)};
    kernels::ThreadPool(threads).run([&] { Nbn(topology, noise_for(topology, 300)).step(state); });
    return state.weights;
  };
  const Doubles alone = trained(1);
  CHECK(alone != draw(topology.weights(), 7, 0.3F));
  CHECK(alone == trained(3));
}

#ifdef __GLIBC__
TEST_CASE("NBN's memory does not grow with the patterns") {
  const Topology topology = bridged(1, {2}, 1);
  const auto peak = [&](Index count) {
    const auto in_use = [] {
      const auto info = mallinfo2();
      return static_cast<Index>(info.uordblks + info.hblkhd);
    };
    const Index before = in_use();
    Index most = 0;
    const auto read = [&](Index first, Index rows, std::span<double> x, std::span<double> t) {
      most = std::max(most, in_use() - before);
      for (Index i = 0; i < rows; ++i) t[i] = x[i] = static_cast<double>((first + i) % 7) / 7;
    };
    NbnState state{draw(topology.weights(), 8)};
    Nbn(topology, {count, read}).step(state);
    return most;
  };
  // Even a byte for each pattern would show.
  CHECK(peak(100'000) < peak(1000) + 20'000);
}
#endif

TEST_CASE("NBN solves parity-7 with a cascade of five neurons") {
  const Topology cascade = bridged(7, {1, 1, 1, 1}, 1, Activation::tanh);
  REQUIRE(cascade.neurons.size() == 5);
  Nbn nbn(cascade, parity_patterns(cascade));
  int solved = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    NbnState state{draw(cascade.weights(), seed)};
    for (int i = 0; i < 200 && nbn.step(state) >= 0.01; ++i) continue;
    solved += nbn.error(state.weights) < 0.01 ? 1 : 0;
  }
  CHECK(solved >= 3);  // About one in eight. Which ones depends on the rounding.
}

TEST_CASE("NBN's topologies have the published numbers of weights") {
  CHECK(bridged(2, {4, 4}, 1).weights() == 51);
  CHECK(bridged(2, std::vector<Index>(8, 1), 1).weights() == 63);
  CHECK(bridged(2, std::vector<Index>(8, 7), 1).weights() == 1599);
  CHECK(layered(2, {4, 4, 4}, 1).weights() == 4 * 3 + 2 * 4 * 5 + 5);
}

TEST_CASE("NBN refuses what it cannot train") {
  const Topology neuron = layered(2, {}, 1);
  const Patterns one = noise_for(neuron, 1);
  CHECK_REFUSED(layered(784, {1'000'000'000'000}, 10), "limit is 8192");
  CHECK_REFUSED(layered(2, {0}, 1), "cannot add 0 neurons");
  CHECK_REFUSED(Nbn({2, {{Activation::tanh, {2}}}, {2}}, one), "may read only earlier ones");
  CHECK_REFUSED(Nbn({2, neuron.neurons, {1}}, one), "not the signal of a neuron");
  CHECK_REFUSED(Nbn({2, neuron.neurons, {}}, one), "one output");
  CHECK_REFUSED(Nbn(neuron, patterns_in(neuron, {}, {})), "no patterns");
  CHECK_REFUSED(patterns_in(neuron, {1, 2, 3, 4}, {1}), "got 4 and 1 in all");
  CHECK_REFUSED(Nbn(neuron, one).error(Doubles(2)), "wanted 3 weights, got 2");
  NbnState state{Doubles(3), 0};
  CHECK_REFUSED(Nbn(neuron, one).step(state), "mu must be positive");
  Parameters parameters({{"w", Parameter(Tensor::zeros({2}))}});
  CHECK_REFUSED(make_optimizer(parameters, {.name = "nbn"}, 0), "whole training set");
}

}  // namespace fedengine::optim
