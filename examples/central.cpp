// Trains a small network, with no clients or server: central [DATASET]

#include <iostream>

#include <fedengine/datasets/load.hpp>
#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/ops.hpp>
#include <fedengine/nn/layers.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/nn/loss.hpp>
#include <fedengine/nn/sequential.hpp>
#include <fedengine/optim/sgd.hpp>

using namespace fedengine;

int main(int argc, char** argv) try {
  const datasets::Dataset data = datasets::load(argc > 1 ? argv[1] : "fashion-mnist");

  // In braces, the layers draw their initial weights in order under any compiler.
  nn::Sequential model{nn::Flatten(), nn::Linear(data.sample_shape.numel(), 64), nn::ReLU(),
                       nn::Linear(64, data.classes)};
  optim::Sgd sgd(model.parameters(), {.lr = 0.02F, .momentum = 0.9F});
  for (int epoch = 1; epoch <= 5; ++epoch) {
    for (auto [x, y] : data.batches(64, Random(epoch))) {
      sgd.zero_grad();
      nn::cross_entropy(model(x), y).backward();
      sgd.step();
    }

    const NoGrad no_grad;
    float loss = 0;
    for (auto [x, y] : data.test_batches(256)) loss += sum(cross_entropy_rows(model(x), y)).item();
    std::cout << "test loss " << loss / static_cast<float>(data.size() - data.train_size) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
