#pragma once

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {

/// FedAvg on all but the personal_tensors(), which never leave their clients.
///
/// So that there is a whole model to score and save, the global one gets the participants' mean of
/// those too. That is the simulator's doing: it is not counted as sent, and no client receives it.
class PartlyShared : public Algorithm {
 public:
  void run(Round& round, Model& global) const final {
    Aggregate models(round, global, round.settings().weighting);
    round.for_each_cohort(global.widths, [&](Cohort& cohort) {
      cohort.weights().copy_from(global.weights);
      cohort.recall_personal();
      train(round, cohort);
      cohort.remember_personal();
      models.add(cohort, cohort.weights());

      const Index shared = cohort.size() * round.federation().personal()->shared_numel();
      round.count_download(shared);
      round.count_upload(shared);
    });
    global.weights = models.result();
  }

  std::string global_model() const final {
    return "has the mean of the parts that clients keep, which no real server would have";
  }
  Exchange exchange() const final { return Exchange::stateful; }

 private:
  virtual void train(const Round& round, Cohort& cohort) const { cohort.train(round.training()); }
};

}  // namespace fedengine::federated
