#include <algorithm>

#include <fedengine/federated/balance.hpp>

namespace fedengine::federated {
namespace {

struct Deal {
  std::vector<int> ranks;
  double end = 0;
};

// A load stays with its holder if it ends there by the `deadline`.
Deal deal(std::span<const Load> loads, std::span<const Index> speeds, double deadline) {
  Deal result;
  std::vector<double> busy(speeds.size());
  for (const Load& load : loads) {
    const auto end_on = [&](int rank) {
      return (busy[rank] + load.size) / static_cast<double>(speeds[rank]);
    };
    int best = std::max(load.holder, 0);
    if (load.holder < 0 || end_on(best) > deadline) {
      for (int rank = 0; rank < std::ssize(speeds); ++rank) {
        if (end_on(rank) < end_on(best)) best = rank;
      }
    }
    result.ranks.push_back(best);
    result.end = std::max(result.end, end_on(best));
    busy[best] += load.size;
  }
  return result;
}

}  // namespace

std::vector<int> balance(std::span<const Load> loads, std::span<const Index> speeds) {
  const Deal even = deal(loads, speeds, 0);
  const Deal settled = deal(loads, speeds, 1.02 * even.end);
  return settled.end <= 1.1 * even.end ? settled.ranks : even.ranks;
}

}  // namespace fedengine::federated
