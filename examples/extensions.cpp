// An op, a model and an optimiser of your own, in a federated experiment: extensions [DATASET]

#include <iostream>

#include <fedengine/engine/ops.hpp>
#include <fedengine/federated/api/run.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/optim/registry.hpp>

using namespace fedengine;

// x sigmoid(x), with a gradient written by hand.
Tensor swish(const Tensor& x) {
  const Tensor gate = sigmoid(x.detach());
  const Tensor y = x.detach() * gate;
  return record("swish", y, {&x}, [gate, y](const Tensor& dy, const Inputs& inputs) {
    inputs.add(0, dy * (y + gate * (1 - y)));
  });
}

struct SwishNetwork : nn::Network {
  SwishNetwork(Index inputs, Index classes)
      : fc1(add_module("fc1", nn::Linear(inputs, 64))),
        fc2(add_module("fc2", nn::Linear(64, classes))) {}

  Tensor features(const Tensor& x) override { return swish(fc1(x.reshape({x.size(0), -1}))); }
  Tensor head(const Tensor& features) override { return fc2(features); }

  nn::Linear& fc1;
  nn::Linear& fc2;
};

// Steps along a softened sign of the gradient's running mean.
struct SoftSign : optim::Optimizer {
  SoftSign(Parameters& parameters, const optim::Recipe& recipe, float lr)
      : Optimizer(parameters, lr, recipe.clip), momentum(recipe.momentum) {}

  void update(const Span& span, const Tensor& w, const Tensor& g, const Tensor& clip,
              const Tensor& rate) override {
    const Tensor mean = span.of(means);
    mean.copy_from(momentum * mean + (1 - momentum) * clip * g);
    w.copy_from(w - rate * tanh(100 * mean));
  }

  float momentum;
  Tensor means = add_state();
};

int main(int argc, char** argv) try {
  optim::add_optimizer<SoftSign>("soft-sign", 0.001, {"momentum"});
  const datasets::Dataset data = datasets::load(argc > 1 ? argv[1] : "fashion-mnist");
  const auto build = [&](const nn::Widths& /*widths*/) {
    return std::make_unique<SwishNetwork>(data.sample_shape.numel(), data.classes);
  };

  federated::Experiment experiment(
      {.rounds = 5, .optimizer = {.name = "soft-sign", .momentum = 0.9F}},
      federated::make_task(data, nn::Architecture{.name = "swish", .build = build}));
  for (const federated::RoundMetrics& round : federated::run(experiment))
    std::cout << "round " << round.round << ": accuracy " << *round.test_accuracy << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
