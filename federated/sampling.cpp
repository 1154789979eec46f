#include <set>

#include <fedengine/federated/sampling.hpp>

namespace fedengine::federated {

// Floyd's algorithm.
std::vector<Index> sample_clients(Index population, Index count, Random random) {
  std::set<Index> chosen;
  for (Index last = population - count; last < population; ++last) {
    if (!chosen.insert(random.below(last + 1)).second) chosen.insert(last);
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace fedengine::federated
