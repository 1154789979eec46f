#pragma once

#include <string>
#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::cli {

/// A benchmark: one local epoch of plain SGD at 0.005, on samples dealt to clients at random.
struct Workload {
  std::string name;
  std::string dataset;
  Shape image_shape;  ///< Empty for texts.
  Index classes;
  std::string model;
  Index batch_size;
  Index clients_per_round;
  std::vector<Index> client_sizes;
};

const std::vector<Workload>& workloads();
std::vector<std::string> workload_names();

}  // namespace fedengine::cli
