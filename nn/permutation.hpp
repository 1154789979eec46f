#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::nn {

/// An axis of a named tensor along which a group's units lie. Unit u has the `block` elements from
/// first + (copy * units + u) * block on, in each of the copies.
struct UnitAxis {
  std::string tensor;
  int axis = 0;
  Index block = 1;   ///< A channel's pixels, after flattening.
  Index copies = 1;  ///< An LSTM's four gates.
  Index first = 0;   ///< What comes before the units in a concatenation. More may follow them.
};

/// Hidden units that can be put in any order without changing what the model computes, as long as
/// all of these axes move together.
struct PermutationGroup {
  /// What the units are, which decides how FedMA matches them.
  enum class Kind : std::uint8_t {
    layer,      ///< A dense or convolutional layer's.
    recurrent,  ///< A hidden state's.
    embedding,  ///< The dimensions of an embedding of characters.
    words,      ///< Those of an embedding of words, too large to match.
    fixed,      ///< Channels that are normalised or added to others, so that their number is fixed.
  };

  Index units = 0;
  std::vector<UnitAxis> producers;  ///< What computes the units: weights, then bias.
  std::vector<UnitAxis> consumers;  ///< The later layers' weights that read them.
  /// What else moves with them: a recurrent weight's two axes, a second bias, running statistics.
  std::vector<UnitAxis> followers;
  Kind kind = Kind::layer;
  Index parts = 1;  ///< The units fall into this many equal runs, and stay within their own.
  Index stage = 0;  ///< Of fixed groups: those of one stage are averaged and frozen together.
};

}  // namespace fedengine::nn
