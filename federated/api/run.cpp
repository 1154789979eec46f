#include <fedengine/federated/api/learner.hpp>
#include <fedengine/federated/api/model_file.hpp>
#include <fedengine/federated/api/run.hpp>

namespace fedengine::federated {

Task make_task(datasets::Dataset data, const TaskSpec& spec) {
  nn::Architecture architecture = architecture_for(spec.model, data, spec.options);
  return make_task(std::move(data), std::move(architecture), spec);
}

Task make_task(datasets::Dataset data, nn::Architecture architecture, const TaskSpec& spec) {
  const char* const usual = data.sources != nullptr ? "natural" : "iid";
  datasets::Partition partition =
      datasets::split(data, spec.partition.empty() ? usual : spec.partition, spec.clients,
                      Random(spec.seed).fork("partition"), spec.split);
  return {std::move(data), std::move(partition), std::move(architecture)};
}

std::vector<RoundMetrics> run(Experiment& experiment, const OnRound& on_round) {
  while (!experiment.done()) {
    const RoundMetrics round = experiment.next();
    if (on_round && !on_round(round)) break;
  }
  return experiment.history();
}

TensorFile model_file(Experiment& experiment) {
  const Task& task = experiment.federation().task();
  TensorFile file{experiment.weights(),
                  metadata_of(task.architecture.name, experiment.model().widths, task.data)};
  if (task.data.text != nullptr) file.metadata["tokenizer"] = name_of(task.data.text->tokenizer);
  return file;
}

}  // namespace fedengine::federated
