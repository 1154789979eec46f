#include <algorithm>

#include <fedengine/engine/safetensors_writer.hpp>
#include <fedengine/tools/cli/personal_file.hpp>

namespace fedengine::cli {

using federated::PersonalParts;

void save_personal_file(const std::filesystem::path& path, federated::Experiment& experiment) {
  if (!experiment.is_personalized()) return;
  const federated::Task& task = experiment.federation().task();
  std::vector<Index> clients = experiment.remembering_clients()[PersonalParts::state_name];
  if (clients.empty()) return;
  const auto prefix = [&](Index client) { return task.partition.name_of(client) + '/'; };
  std::ranges::sort(clients, {}, prefix);

  const PersonalParts& parts = *experiment.federation().personal();
  const NamedTensors like = parts.tensors(parts.initial());
  SafetensorsWriter::Contents contents;
  for (const Index client : clients) {
    for (const auto& [name, tensor] : like) contents.emplace_back(prefix(client) + name, tensor);
  }
  SafetensorsWriter file(path, contents, {{"format", "pt"}, {"model", task.architecture.name}});
  experiment.read_clients(PersonalParts::state_name, clients, [&](Index, const Tensor& own) {
    for (const auto& [name, tensor] : parts.tensors(own.to(Device::cpu()))) file.write(tensor);
  });
  file.commit();
}

}  // namespace fedengine::cli
