#include <cmath>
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

// The gaps between the chosen are geometric.
std::vector<Index> sample_independently(Index population, double probability, Random random) {
  std::vector<Index> chosen;
  for (Index next = 0;; ++next) {
    const double gap = std::floor(std::log(random.uniform()) / std::log1p(-probability));
    if (gap >= static_cast<double>(population - next)) return chosen;
    next += static_cast<Index>(gap);
    chosen.push_back(next);
  }
}

}  // namespace fedengine::federated
