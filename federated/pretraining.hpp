#pragma once

#include <fedengine/federated/algorithms/fedavg.hpp>

namespace fedengine::federated {

/// An epoch of one layer's training on its own loss, as belief networks and stacked autoencoders
/// have before round 1. It is a round of FedAvg under plain SGD, so no sample leaves its client.
class Pretraining final : public Algorithm {
 public:
  explicit Pretraining(Index layer) : layer_(layer) {}

  void run(Round& round, Model& global) const override {
    const LocalTraining training{.lr = static_cast<float>(round.settings().pretrain_lr),
                                 .layer = layer_};
    global.weights = federated_average(round, global, training);
  }

 private:
  Index layer_;
};

}  // namespace fedengine::federated
