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

  Names notices(const Settings& settings, const Task& task) const override {
    Names notices;
    if (settings.initial_weights.empty() && settings.pretrain_epochs > 0 &&
        build(task.architecture, task.architecture.widths)->pretrained_layers() > 0) {
      notices.emplace_back(
          "Local training starts from layers that clients pretrain together; pretrain-epochs 0 "
          "leaves no exchange at all");
    } else if (settings.weighting != Weighting::samples ||
               settings.aggregate != Aggregation::mean ||
               (settings.faulty > 0 && settings.fault != Fault::label_flip)) {
      notices.emplace_back(
          "Local training sends nothing, so weighting, aggregate and any fault but label-flip are "
          "ignored");
    }
    return notices;
  }

  std::string global_model() const override { return "is the initial one"; }
  Exchange exchange() const override { return Exchange::none; }
};

}  // namespace

AlgorithmEntry local() { return {"local", "Local training", {}, make<Local>}; }

}  // namespace fedengine::federated
