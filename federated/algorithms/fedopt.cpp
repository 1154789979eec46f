// FedAdagrad, FedAdam and FedYogi (Reddi et al., 2021): an adaptive optimiser on the server, whose
// gradient is D = FedAvg's mean - G. They differ only in how v follows D^2:
//
//     m = beta1 m + (1 - beta1) D
//     G += server_lr m / (sqrt(v) + epsilon)

#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/federated/algorithms/fedavg.hpp>
#include <fedengine/kernels/arithmetic.hpp>

namespace fedengine::federated {
namespace {

// The next v, from v, D^2 and 1 - beta2.
using Rule = Tensor (*)(const Tensor& v, const Tensor& squared, float fresh);

Tensor adagrad(const Tensor& v, const Tensor& squared, float /*fresh*/) { return v + squared; }

Tensor adam(const Tensor& v, const Tensor& squared, float fresh) {
  return v - fresh * (v - squared);
}

Tensor yogi(const Tensor& v, const Tensor& squared, float fresh) {
  return v - fresh * squared * mapped(kernels::Sign{}, v - squared);
}

class FedOpt final : public Algorithm {
 public:
  FedOpt(Rule rule, const std::string& name, const AlgorithmOptions& options)
      : rule_(rule),
        server_lr_(static_cast<float>(options.at("server-lr"))),
        beta1_(static_cast<float>(options.at(name + "-beta1"))),
        fresh_(rule == adagrad ? 0 : static_cast<float>(1 - options.at(name + "-beta2"))),
        epsilon_(static_cast<float>(options.at(name + "-epsilon"))) {}

  void run(Round& round, Model& global) const override {
    const Tensor mean = federated_average(round, global, round.training());
    const Tensor d = mean - global.weights;
    Tensor& m = round.server_state("m", global);
    Tensor& v = round.server_state("v", global);
    m = beta1_ * m + (1 - beta1_) * d;
    v = rule_(v, d * d, fresh_);
    global.take_step(server_lr_ * m / (sqrt(v) + epsilon_), mean);
  }

  Exchange exchange() const override { return Exchange::update; }

 private:
  Rule rule_;
  float server_lr_, beta1_, fresh_, epsilon_;
};

AlgorithmEntry entry(const std::string& name, std::string title, Rule rule, double server_lr,
                     double beta1, double epsilon) {
  std::vector<Option> options{
      {name + "-beta1", "The server's memory of updates", beta1, 0, 1},
      {name + "-epsilon", "Added to the root of their squares", epsilon, 1e-20, 1e6}};
  if (rule != adagrad) options.push_back({name + "-beta2", "Its memory of those", 0.99, 0, 1});
  return {
      name, std::move(title), std::move(options),
      [=](const AlgorithmOptions& given) { return std::make_unique<FedOpt>(rule, name, given); },
      server_lr};
}

}  // namespace

AlgorithmEntry fedadagrad() { return entry("fedadagrad", "FedAdagrad", adagrad, 0.1, 0, 0.01); }
AlgorithmEntry fedadam() { return entry("fedadam", "FedAdam", adam, 0.01, 0.9, 0.001); }
AlgorithmEntry fedyogi() { return entry("fedyogi", "FedYogi", yogi, 0.01, 0.9, 0.001); }

}  // namespace fedengine::federated
