#include <fedengine/datasets/partitioners.hpp>

namespace fedengine::datasets {

Partition split_iid(const Dataset& data, Index clients, Random random) {
  clients = population(data, clients);
  Partition partition{.samples = data.train_samples(), .test = data.test_samples()};
  random.shuffle(partition.samples);
  for (Index client = 1; client <= clients; ++client) {
    partition.ends.push_back(data.train_size * client / clients);
  }
  return partition;
}

}  // namespace fedengine::datasets
