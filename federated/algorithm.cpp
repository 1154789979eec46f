#include <fedengine/engine/names.hpp>
#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {

// Each is defined in its own file under algorithms/.
AlgorithmEntry fedavg();
AlgorithmEntry fedma();
AlgorithmEntry feddyn();
AlgorithmEntry moon();

const std::vector<AlgorithmEntry>& algorithms() {
  static const std::vector<AlgorithmEntry> table{fedavg(), fedma(), feddyn(), moon()};
  return table;
}

const AlgorithmEntry& find_algorithm(std::string_view name) {
  std::vector<std::string> names;
  for (const AlgorithmEntry& entry : algorithms()) names.push_back(entry.name);
  return algorithms()[find_name("algorithm", name, names)];
}

std::unique_ptr<Algorithm> make_algorithm(const Settings& settings) {
  const AlgorithmEntry& entry = find_algorithm(settings.algorithm);
  AlgorithmOptions values = settings.algorithm_options;
  for (const Option& option : entry.options) values.try_emplace(option.name, option.default_value);
  return entry.make(values);
}

}  // namespace fedengine::federated
