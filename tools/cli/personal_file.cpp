#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include <fedengine/engine/atomic_file.hpp>
#include <fedengine/tools/cli/personal_file.hpp>

namespace fedengine::cli {
namespace {

using federated::PersonalParts;

std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

// Every client's tensors have the same shapes, so this is known before any is read.
std::string header_for(const federated::Federation& federation, const std::vector<Index>& clients) {
  const auto& [data, partition, architecture] = federation.task();
  const NamedTensors parts = federation.personal()->tensors(federation.personal()->initial());
  std::string header = fmt::format(R"({{"__metadata__":{})",
                                   json_text({{"format", "pt"}, {"model", architecture.name}}));
  Index end = 0;
  for (const Index client : clients) {
    for (const auto& [name, tensor] : parts) {
      const Index begin = std::exchange(end, end + tensor.numel() * Index{sizeof(float)});
      header +=
          fmt::format(R"(,{}:{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})",
                      json_text(partition.name_of(client) + '/' + name),
                      fmt::join(tensor.shape().begin(), tensor.shape().end(), ","), begin, end);
    }
  }
  header += '}';
  header.resize(kernels::round_up(std::ssize(header), 8), ' ');
  return header;
}

}  // namespace

void save_personal_file(const std::filesystem::path& path, federated::Experiment& experiment) {
  if (!experiment.is_personalized()) return;
  const federated::Federation& federation = experiment.federation();
  std::vector<Index> clients = experiment.remembering_clients()[PersonalParts::state_name];
  if (clients.empty()) return;
  // The order of save_safetensors().
  std::ranges::sort(
      clients, {}, [&](Index client) { return federation.task().partition.name_of(client) + '/'; });

  AtomicFile file(path);
  const std::string header = header_for(federation, clients);
  const std::uint64_t length = header.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(header)));
  experiment.read_clients(PersonalParts::state_name, clients, [&](Index, const Tensor& own) {
    for (const auto& [name, tensor] : federation.personal()->tensors(own.to(Device::cpu()))) {
      const Tensor rows = tensor.contiguous();
      file.write(std::as_bytes(std::span(rows.data(), rows.numel())));
    }
  });
  file.commit();
}

}  // namespace fedengine::cli
