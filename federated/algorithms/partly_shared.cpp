#include <fedengine/federated/algorithms/partly_shared.hpp>

namespace fedengine::federated {

void PartlyShared::run(Round& round, Model& global) const {
  const PersonalParts& parts = *round.federation().personal();
  const Weighting weighting = round.settings().weighting;
  const Tensor unmoved = parts.names().empty() ? Tensor() : parts.pack(global.weights);
  Aggregate models(round, global, weighting);
  Mean kept;
  round.for_each_cohort(global.widths, [&](Cohort& cohort) {
    cohort.weights().copy_from(global.weights);
    cohort.recall_personal();
    train(round, cohort);
    cohort.remember_personal();
    // What a client keeps can neither be spoiled nor sway a robust rule.
    if (unmoved.defined()) {
      kept.add(parts.pack(cohort.weights()), cohort.shares(weighting), cohort.faults());
      parts.unpack(unmoved, cohort.weights());
    }
    models.add(cohort, cohort.weights());
    round.count_download(cohort.size() * parts.shared_numel());
    round.count_upload(cohort.size() * parts.shared_numel());
  });
  global.weights = models.result();
  if (unmoved.defined()) parts.unpack(kept.result(), global.weights);
}

Names PartlyShared::notices(const Settings& settings, const Task& task) const {
  const auto network = build(task.architecture, task.architecture.widths);
  const Tensor sample = task.data.first_sample();
  if (personal_tensors(*network, sample) != all_tensors(network->parameters().layout())) return {};
  return {settings.algorithm + "'s clients keep the whole of this model, so nothing is shared"};
}

}  // namespace fedengine::federated
