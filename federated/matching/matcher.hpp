#pragma once

#include <vector>

#include <fedengine/federated/matching/global_units.hpp>

namespace fedengine::federated {

struct Matching {
  GlobalUnits global;
  std::vector<UnitMap> maps;  ///< One for each client.
};

/// Finds which of the clients' units are copies of one another (BBP-MAP). Each client's are the
/// rows of a contiguous matrix [units, size] on the host, and are finite.
///
/// Clients are inserted from the widest down, each by the assignment with the best total score. In
/// five sweeps, in orders drawn from `random`, each is then withdrawn and inserted again.
Matching match_units(const std::vector<Tensor>& clients, const UnitPrior& prior, Random random);

}  // namespace fedengine::federated
