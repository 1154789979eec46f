#include <fedengine/tools/cli/workloads.hpp>

namespace fedengine::cli {

const std::vector<Workload>& workloads() {
  using Sizes = std::vector<Index>;
  // Those of examples/splits/fashion-mnist-20-clients.csv.gz.
  static const Sizes twenty_clients{61,   240,  656,  1952, 1091, 4104, 3288, 3345, 4170, 2667,
                                    4627, 5102, 6413, 469,  996,  146,  2202, 3624, 3817, 3523};
  static const std::vector<Workload> table{
      {"cnn", "fashion-mnist", {1, 28, 28}, 10, "cnn", 10, 20, twenty_clients},
      // As many clients as MNIST has writers, each of their mean size.
      {"mlp", "mnist", {1, 28, 28}, 10, "mlp:64", 10, 100, Sizes(539, 111)},
      {"small-cnn", "cifar10", {3, 32, 32}, 10, "small-cnn", 20, 20, Sizes(100, 500)},
      {"cross-device", "cifar10", {3, 32, 32}, 10, "cross-device-cnn", 10, 50, Sizes(1000, 50)},
      {"resnet18", "cifar10", {3, 32, 32}, 10, "resnet18", 10, 10, Sizes(100, 500)},
      {"lstm", "ag-news", {}, 4, "lstm", 10, 10, Sizes(342, 350)},
  };
  return table;
}

std::vector<std::string> workload_names() {
  std::vector<std::string> names;
  for (const Workload& workload : workloads()) names.push_back(workload.name);
  return names;
}

}  // namespace fedengine::cli
