#pragma once

#include <cstdint>
#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::optim {

enum class Activation : std::uint8_t { linear, tanh, relu };

/// y = activation(sum of weight * source, + bias)
struct Neuron {
  Activation activation;
  std::vector<Index> sources;  ///< Earlier signals.
};

/// A feed-forward network with any connections. Its signals are numbered through the inputs and on
/// through the neurons. Its weights lie neuron by neuron: one for each source, then the bias.
struct Topology {
  Index inputs = 0;
  std::vector<Neuron> neurons;
  std::vector<Index> outputs;  ///< The signals of some of the neurons.

  Index signals() const { return inputs + std::ssize(neurons); }
  Index weights() const;

  /// Appends `units` neurons that each read the latest `fan_in` signals, and makes them the
  /// outputs.
  void add_layer(Index units, Index fan_in, Activation activation);
};

/// Tanh layers of the `hidden` widths, then the outputs, each reading only the layer before it.
Topology layered(Index inputs, const std::vector<Index>& hidden, Index outputs,
                 Activation last = Activation::linear);

/// The same, each reading the inputs and all earlier layers. Widths of 1 make a cascade.
Topology bridged(Index inputs, const std::vector<Index>& hidden, Index outputs,
                 Activation last = Activation::linear);

/// NBN keeps two matrices [weights, weights], which at this size take 1 GiB.
inline constexpr Index max_nbn_weights = 8192;

/// Throws InputError if there are more than that.
void check_nbn_size(double weights);

/// Throws InputError if it is too large, has no output, or a signal is read before it exists.
void validate(const Topology& topology);

}  // namespace fedengine::optim
