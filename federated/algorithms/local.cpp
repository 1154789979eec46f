// No exchange at all: each client trains its own copy of the initial model, which stays the global
// one. It is the baseline that federation has to beat.

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {
namespace {

class Local final : public Algorithm {
 public:
  void run(Round& round, Model& global) const override {
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      cohort.recall_personal();
      cohort.train(round.training());
      cohort.remember_personal();
    });
  }

  std::optional<Names> personal_tensors(nn::Network& network,
                                        const Tensor& /*sample*/) const override {
    return all_tensors(network.parameters().layout());
  }

  std::string global_model() const override { return "is the initial one"; }
  Exchange exchange() const override { return Exchange::none; }
};

}  // namespace

AlgorithmEntry local() { return {"local", "Local training", {}, make<Local>}; }

}  // namespace fedengine::federated
