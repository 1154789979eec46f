#include <fmt/format.h>

#include <fedengine/datasets/partitioners.hpp>
#include <fedengine/engine/error.hpp>

namespace fedengine::datasets {

Partition split_natural(const Dataset& data, Index clients, Index min_size) {
  if (data.sources == nullptr) {
    throw InputError(
        fmt::format("partition 'natural' needs data that names its own clients, as a play names "
                    "its speakers, and {} does not; column:NAME or file:PATH can give them",
                    data.name));
  }
  const Sources& sources = *data.sources;
  std::vector<std::vector<std::int32_t>> held(sources.names.size());
  for (const std::int32_t sample : data.train_samples()) {
    if (sources.of_sample[sample] >= 0) held[sources.of_sample[sample]].push_back(sample);
  }

  Partition partition;
  std::vector<std::int32_t> client_of(held.size(), -1);
  for (std::size_t source = 0;
       source < held.size() && (clients == 0 || partition.clients() < clients); ++source) {
    if (std::ssize(held[source]) < min_size) continue;
    client_of[source] = static_cast<std::int32_t>(partition.clients());
    partition.add_client(held[source]);
    partition.names.push_back(sources.names[source]);
  }
  if (partition.clients() < std::max<Index>(clients, 1)) {
    throw InputError(fmt::format("{} has only {} clients with a min-client-size of {} or more",
                                 data.name, partition.clients(), min_size));
  }
  for (const std::int32_t sample : data.test_samples()) {
    const std::int32_t source = sources.own_tests ? sources.of_sample[sample] : -1;
    if (source < 0 || client_of[source] < 0) continue;
    partition.test.push_back(sample);
    partition.test_owners.push_back(client_of[source]);
  }
  if (partition.test.empty()) partition.test = data.test_samples();
  return partition;
}

}  // namespace fedengine::datasets
