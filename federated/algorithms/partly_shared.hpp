#pragma once

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {

/// FedAvg on all but the personal_tensors(), which never leave their clients.
///
/// So that there is a whole model to score and save, the global one gets the participants' mean of
/// those too. That is the simulator's doing: it is not counted as sent, and no client receives it.
class PartlyShared : public Algorithm {
 public:
  void run(Round& round, Model& global) const final;
  Names notices(const Settings& settings, const Task& task) const override;

  std::string global_model() const final {
    return "has the mean of the parts that clients keep, which no real server would have";
  }
  Exchange exchange() const final { return Exchange::stateful; }

 private:
  virtual void train(const Round& round, Cohort& cohort) const { cohort.train(round.training()); }
};

}  // namespace fedengine::federated
