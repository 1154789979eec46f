#pragma once

#include <concepts>
#include <string>
#include <utility>

#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

/// Layers applied in turn. A Linear, Norm or Conv2d runs in one kernel with the ReLU, and a Conv2d
/// also with the 2x2 MaxPool2d, that follow it.
class Sequential final : public Module {
 public:
  /// The layers are named "0", "1" and so on, as in PyTorch.
  template <std::derived_from<Module>... Layers>
  explicit Sequential(Layers... layers) {
    (add(std::move(layers)), ...);
  }

  template <std::derived_from<Module> Layer>
  Layer& add(std::string name, Layer layer) {
    return add_module(std::move(name), std::move(layer));
  }
  template <std::derived_from<Module> Layer>
  Layer& add(Layer layer) {
    return add(std::to_string(parts().size()), std::move(layer));
  }

  Tensor forward(const Tensor& x) override;
  bool is_static() const override;

 private:
  /// The layer at `index`, or null if there is none or it is not a Layer.
  template <class Layer>
  const Layer* layer_as(std::size_t index) const;
};

}  // namespace fedengine::nn
