// FedAvgM (Hsu, Qi and Brown, 2019): momentum on the server. With D = FedAvg's mean - G:
//
//     m = beta m + D
//     G += server_lr m,  or with Nesterov's look ahead,  G += server_lr (D + beta m)

#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/federated/algorithms/fedavg.hpp>

namespace fedengine::federated {
namespace {

class FedAvgM final : public Algorithm {
 public:
  explicit FedAvgM(const AlgorithmOptions& options)
      : server_lr_(static_cast<float>(options.at("server-lr"))),
        beta_(static_cast<float>(options.at("fedavgm-momentum"))),
        nesterov_(options.at("fedavgm-nesterov") != 0) {}

  void run(Round& round, Model& global) const override {
    const Tensor mean = federated_average(round, global, round.training());
    const Tensor d = mean - global.weights;
    Tensor& m = round.server_state("momentum", global);
    m = beta_ * m + d;
    global.take_step(server_lr_ * (nesterov_ ? d + beta_ * m : m), mean);
  }

  Exchange exchange() const override { return Exchange::update; }

 private:
  float server_lr_, beta_;
  bool nesterov_;
};

}  // namespace

AlgorithmEntry fedavgm() {
  return {.name = "fedavgm",
          .title = "FedAvgM",
          .options = {{"fedavgm-momentum", "The server's momentum", 0.9, 0, 1},
                      {"fedavgm-nesterov", "Nesterov's form of it", 0, 0, 1, Option::Kind::flag}},
          .make = make<FedAvgM>,
          .server_lr = 1};
}

}  // namespace fedengine::federated
