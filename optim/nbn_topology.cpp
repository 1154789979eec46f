#include <fmt/format.h>

#include <numeric>

#include <fedengine/engine/error.hpp>
#include <fedengine/optim/nbn_topology.hpp>

namespace fedengine::optim {
namespace {

std::vector<Index> numbers(Index first, Index count) {
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

Topology stack(Index inputs, const std::vector<Index>& hidden, Index outputs, Activation last,
               bool bridges) {
  Topology topology{inputs};
  Index fan_in = inputs;
  for (const Index units : hidden) {
    topology.add_layer(units, fan_in, Activation::tanh);
    fan_in = bridges ? topology.signals() : units;
  }
  topology.add_layer(outputs, fan_in, last);
  return topology;
}

}  // namespace

Index Topology::weights() const {
  Index total = 0;
  for (const Neuron& neuron : neurons) total += std::ssize(neuron.sources) + 1;
  return total;
}

void Topology::add_layer(Index units, Index fan_in, Activation activation) {
  if (units < 1 || fan_in < 1 || fan_in > signals()) {
    throw InputError(fmt::format("nbn: cannot add {} neurons that read {} of the {} signals", units,
                                 fan_in, signals()));
  }
  check_nbn_size(static_cast<double>(weights()) +
                 static_cast<double>(units) * (static_cast<double>(fan_in) + 1));
  outputs = numbers(signals(), units);
  neurons.insert(neurons.end(), units, {activation, numbers(signals() - fan_in, fan_in)});
}

Topology layered(Index inputs, const std::vector<Index>& hidden, Index outputs, Activation last) {
  return stack(inputs, hidden, outputs, last, false);
}

Topology bridged(Index inputs, const std::vector<Index>& hidden, Index outputs, Activation last) {
  return stack(inputs, hidden, outputs, last, true);
}

void check_nbn_size(double weights) {
  if (weights <= max_nbn_weights) return;
  throw InputError(fmt::format(
      "nbn needs memory for the square of the weights, so its limit is {} of them, not {:.0f}",
      max_nbn_weights, weights));
}

void validate(const Topology& topology) {
  check_nbn_size(static_cast<double>(topology.weights()));
  if (topology.inputs < 1 || topology.outputs.empty()) {
    throw InputError(fmt::format("nbn: wanted at least one input and one output, got {} and {}",
                                 topology.inputs, topology.outputs.size()));
  }
  for (Index signal = topology.inputs; const Neuron& neuron : topology.neurons) {
    for (const Index source : neuron.sources) {
      if (source >= 0 && source < signal) continue;
      throw InputError(
          fmt::format("nbn: signal {} may read only earlier ones, not {}", signal, source));
    }
    ++signal;
  }
  for (const Index output : topology.outputs) {
    if (output >= topology.inputs && output < topology.signals()) continue;
    throw InputError(fmt::format("nbn: output {} is not the signal of a neuron", output));
  }
}

}  // namespace fedengine::optim
