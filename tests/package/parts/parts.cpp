// Fits y = 2 x + 1.

#include <cmath>

#include <fedengine/engine/ops.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/optim/sgd.hpp>

using namespace fedengine;

int main() {
  const Tensor x = Tensor::from<float>({-1, 0, 1}, {3, 1});
  nn::Linear line(1, 1);
  optim::Sgd sgd(line.parameters(), {.lr = 0.2F});
  for (int step = 0; step < 100; ++step) {
    const Tensor error = line(x) - (2 * x + 1);
    sgd.minimize(mean(error * error));
  }
  return std::abs(line.weight().item() - 2) + std::abs(line.bias().item() - 1) < 1e-4F ? 0 : 1;
}
