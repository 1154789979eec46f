#pragma once

#include <fedengine/engine/layout.hpp>
#include <fedengine/nn/network.hpp>

namespace fedengine::federated {

/// A model as the server holds it: its weights, and the widths that give them their meaning.
struct Model {
  nn::Widths widths;
  Layout layout;
  Tensor weights;  ///< [1, layout.size()]
};

/// The architecture at `widths`, on the host, with initial weights drawn from `random`.
std::unique_ptr<nn::Network> build(const nn::Architecture& architecture, const nn::Widths& widths,
                                   Random random = Random());

/// The same, as the server holds it.
Model initial_model(const nn::Architecture& architecture, const nn::Widths& widths,
                    Random random = Random());

}  // namespace fedengine::federated
