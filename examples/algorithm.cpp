// A new federated algorithm: algorithm [DATASET]

#include <iostream>

#include <fedengine/engine/ops.hpp>
#include <fedengine/federated/api/run.hpp>

using namespace fedengine;
using namespace fedengine::federated;

// Clients start from where the global model G is heading, and not from where it is:
//
//     start = G + (G - last G) / 2,   G = the mean of the clients' results
struct LookAhead : Algorithm {
  void run(Round& round, Model& global) const override {
    Tensor& heading = round.server_state("heading", global);  // It starts at zero.
    const Tensor start = global.weights + heading / 2;

    Aggregate results(round, global, Weighting::samples);
    round.for_each_cohort(global.widths, [&](Cohort& clients) {
      clients.receive(start);
      clients.train(round.training());
      clients.send(clients.weights(), results);
    });

    const Tensor mean = results.result();
    heading = mean - global.weights;
    global.layout.clear_statistics(heading);  // BatchNorm's are measured, so never extrapolated.
    global.weights = mean;
  }

  // With this, robust aggregation and differential privacy work on it.
  Exchange exchange() const override { return Exchange::update; }
};

int main(int argc, char** argv) try {
  const Task task = make_task(datasets::load(argc > 1 ? argv[1] : "fashion-mnist"),
                              {.model = "mlp:64", .partition = "dirichlet:0.5"});
  Experiment usual({.rounds = 10}, task);
  Experiment ours({.rounds = 10}, task, Device::cpu(), std::make_unique<LookAhead>());
  std::cout << "FedAvg: accuracy " << *run(usual).back().test_accuracy << '\n';
  std::cout << "LookAhead: accuracy " << *run(ours).back().test_accuracy << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
