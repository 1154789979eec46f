#include <fmt/format.h>

#include <fedengine/datasets/table_encoding.hpp>
#include <fedengine/tools/cli/client_results.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {

std::vector<std::string> scoring_notes(federated::Experiment& experiment) {
  const federated::Federation& federation = experiment.federation();
  const bool own_tests = !federation.task().partition.test_owners.empty();
  const bool central = !experiment.algorithm().communicates();
  std::vector<std::string> notes{
      fmt::format("{} is the {}model's on {}.", federation.classifies() ? "Accuracy" : "Loss",
                  central ? "" : "global ",
                  own_tests ? "the clients' own test samples, pooled" : "the data set's test set")};
  if (const std::string global = experiment.algorithm().global_model(); !global.empty()) {
    notes.push_back(
        fmt::format("Under {}, the global model {}.", federation.settings().algorithm, global));
  }
  if (is_regression(federation.task().data))
    notes.emplace_back("The loss is the mean squared error, in the label's own units.");
  if (!federation.classifies()) return notes;
  notes.push_back(fmt::format("The best {} is chosen on the same samples, so it flatters.",
                              central ? "epoch" : "round"));
  if (!central && !own_tests)
    notes.emplace_back("A client is scored on a part of that set with its own mix of labels.");
  if (const datasets::Partition& partition = federation.task().partition;
      !central && std::ssize(partition.test) < 2 * partition.clients()) {
    notes.push_back(fmt::format(
        "With {} test samples for {} clients, the spread across clients is mostly chance.",
        report::format_count(std::ssize(partition.test)),
        report::format_count(partition.clients())));
  }
  if (!experiment.is_personalized()) return notes;
  notes.emplace_back(
      "Personal accuracy is each client's own model's on its own test samples, pooled.");
  notes.emplace_back(
      "Where clients have their own models, the target and the spread are by those.");
  return notes;
}

std::string clients_csv(federated::Experiment& experiment) {
  const datasets::Partition& partition = experiment.federation().task().partition;
  const federated::Scores& scores = experiment.scores();
  std::string text = fmt::format("client,train_samples,test_samples,faulty,global_accuracy{}\n",
                                 scores.personal ? ",personal_accuracy" : "");
  std::size_t next = 0;  // Among those that are tested.
  for (Index client = 0; client < partition.clients(); ++client) {
    const std::size_t place = next;
    const bool listed = next < scores.tested.size() && scores.tested[next] == client;
    const Index tested = listed ? scores.test_sizes[next++] : 0;
    text +=
        fmt::format("{},{},{},{:d},", report::csv_cell(partition.name_of(client)),
                    partition.size_of(client), tested, experiment.federation().is_faulty(client));
    if (tested > 0) text += fmt::to_string(scores.global.by_client[place]);
    if (scores.personal)
      text += tested > 0 ? fmt::format(",{}", scores.personal->by_client[place]) : ",";
    text += '\n';
  }
  return text;
}

TensorFile personal_file(federated::Experiment& experiment) {
  federated::Federation& federation = experiment.federation();
  const datasets::Partition& partition = federation.task().partition;
  TensorFile file{.metadata = {{"format", "pt"}, {"model", federation.task().architecture.name}}};
  for (Index client = 0; client < partition.clients(); ++client) {
    const Tensor parts =
        federation.client_state().find(client, federated::PersonalParts::state_name);
    if (!parts.defined()) continue;
    for (const auto& [name, tensor] : federation.personal()->tensors(parts.to(Device::cpu()))) {
      file.tensors[fmt::format("{}/{}", partition.name_of(client), name)] = tensor;
    }
  }
  return file;
}

}  // namespace fedengine::cli
