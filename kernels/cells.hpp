#pragma once

#include <fedengine/kernels/common.hpp>
#include <fedengine/kernels/exponential.hpp>

// One step of one hidden unit of each Cell (recurrent.hpp), for both back ends. Nothing here
// branches, so a loop over the units vectorises.
namespace fedengine::kernels {

struct TanhCell {
  FEDENGINE_PORTABLE static float forward(float a) { return tanh_of(a); }
  /// The gradient of a.
  FEDENGINE_PORTABLE static float backward(float h, float dh) { return dh * (1 - h * h); }
};

struct LstmCell {
  /// One value for each quarter of a, in PyTorch's order.
  struct Gates {
    float i, f, g, o;
  };
  struct Step {
    Gates gates;  ///< After their activations.
    float c, tanh_c, h;
  };
  struct Gradients {
    Gates da;
    float dc_before;
  };

  FEDENGINE_PORTABLE static Step forward(Gates a, float c_before) {
    const Gates gates{sigmoid_of(a.i), sigmoid_of(a.f), tanh_of(a.g), sigmoid_of(a.o)};
    const float c = gates.f * c_before + gates.i * gates.g;
    const float tanh_c = tanh_of(c);
    return {gates, c, tanh_c, gates.o * tanh_c};
  }

  /// `gates` and `tanh_c` are the Step's. `dh` is the gradient from both y and the next step, and
  /// `dc` is the next step's `dc_before`.
  FEDENGINE_PORTABLE static Gradients backward(Gates gates, float c_before, float tanh_c, float dh,
                                               float dc) {
    const auto [i, f, g, o] = gates;
    dc += dh * o * (1 - tanh_c * tanh_c);
    return {{dc * g * i * (1 - i), dc * c_before * f * (1 - f), dc * i * (1 - g * g),
             dh * tanh_c * o * (1 - o)},
            dc * f};
  }
};

}  // namespace fedengine::kernels
