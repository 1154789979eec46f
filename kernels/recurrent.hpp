#pragma once

#include <cstdint>
#include <string_view>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// With a = weight_ih x + bias_ih + weight_hh h + bias_hh, and h and c starting at zero:
enum class Cell : std::uint8_t {
  tanh,  ///< h = tanh(a)
  lstm,  ///< (i, f, g, o) = a;  c = sigmoid(f) c + sigmoid(i) tanh(g);  h = sigmoid(o) tanh(c)
};

/// One layer over whole sequences. x is [clients, batch, steps, inputs] and y, every step's h, is
/// [clients, batch, steps, hidden].
struct RecurrentShape {
  Index clients, batch, steps, inputs, hidden;
  Cell cell;

  /// The size of a.
  FEDENGINE_PORTABLE Index gates() const { return cell == Cell::lstm ? 4 * hidden : hidden; }
};

/// PyTorch's layouts: [gates, inputs], [gates, hidden], [gates] and [gates].
template <class Each>
struct RecurrentWeights {
  Each weight_ih, weight_hh, bias_ih, bias_hh;
};

/// Asks how many floats this device keeps between the two passes. It launches nothing.
struct RecurrentMemory {
  static constexpr std::string_view name = "recurrent_memory";
  static constexpr bool is_query = true;  ///< So it is never recorded.
  RecurrentShape shape;
  Index* floats;  ///< On the host. The answer is positive.
};

/// Past a sequence's length, whatever x holds has no effect, and y is zero.
struct RecurrentForward {
  static constexpr std::string_view name = "recurrent_forward";
  RecurrentShape shape;
  const std::int32_t* lengths;  ///< [clients, batch], held from 0 to steps.
  const float* x;
  RecurrentWeights<PerClient> weights;
  float* y;
  float* memory;  ///< As large as RecurrentMemory says, aligned to 64 bytes, in a private layout.
};

/// Past a sequence's length, whatever dy holds has no effect, and dx is zero.
struct RecurrentBackward {
  static constexpr std::string_view name = "recurrent_backward";
  RecurrentShape shape;
  const std::int32_t* lengths;
  const float* x;
  RecurrentWeights<PerClient> weights;
  const float* y;
  float* memory;  ///< As the forward pass left it. This pass may overwrite it.
  const float* dy;
  float* dx;  ///< Null if not wanted.
  RecurrentWeights<GradientTarget> d_weights;
};

}  // namespace fedengine::kernels
