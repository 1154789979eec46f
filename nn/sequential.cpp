#include <algorithm>

#include <fedengine/nn/conv.hpp>
#include <fedengine/nn/layers.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/nn/norm.hpp>
#include <fedengine/nn/sequential.hpp>

namespace fedengine::nn {

template <class Layer>
const Layer* Sequential::layer_as(std::size_t index) const {
  return index < parts().size() ? dynamic_cast<const Layer*>(parts()[index].second.get()) : nullptr;
}

Tensor Sequential::forward(const Tensor& x) {
  Tensor y = x;
  for (std::size_t i = 0; i < parts().size(); ++i) {
    const bool then_relu = layer_as<ReLU>(i + 1) != nullptr;
    if (const auto* dense = then_relu ? layer_as<Linear>(i) : nullptr) {
      y = dense->forward_then_relu(y);
      i += 1;
    } else if (const auto* norm = then_relu ? layer_as<Norm>(i) : nullptr) {
      y = norm->forward_then_relu(y);
      i += 1;
    } else if (const auto* conv = then_relu ? layer_as<Conv2d>(i) : nullptr) {
      const auto* pool = layer_as<MaxPool2d>(i + 2);
      const bool then_pool = pool != nullptr && pool->is_plain_2x2();
      y = conv->forward_then(then_pool ? Epilogue::relu_pool : Epilogue::relu, y);
      i += then_pool ? 2 : 1;
    } else {
      y = parts()[i].second->forward(y);
    }
  }
  return y;
}

bool Sequential::is_static() const {
  return std::ranges::all_of(parts(), [](const auto& part) { return part.second->is_static(); });
}

}  // namespace fedengine::nn
