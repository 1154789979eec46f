// Matching by bounds on the products, against matching by all of them.

#include <cmath>

#include <fedengine/engine/ops.hpp>
#include <fedengine/engine/ops/rows.hpp>
#include <fedengine/federated/matching/assignment.hpp>
#include <fedengine/federated/matching/matcher.hpp>
#include <fedengine/kernels/threads.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::federated {
namespace {

// Each has most of a layer's units, in an order of its own. Their lengths differ, as does how far
// they have strayed. One is a stranger, and some have a unit of zeros or one that is all tail.
std::vector<Tensor> drifted_clients(Index count, Index units, Index size, Random& random) {
  const Index width = units + 4;
  const Tensor layer = Tensor::uniform({width, size}, -0.1F, 0.1F, random) *
                       Tensor::uniform({width, 1}, 0.5F, 3, random);
  const float drift = std::exp(random.uniform(-7, -2));
  std::vector<Tensor> clients;
  for (Index k = 0; k < count; ++k) {
    UnitMap order = identity_map(width);
    random.shuffle(order);
    order.resize(units);
    const Tensor& own = clients.emplace_back(gather_rows(layer, Tensor::from(order, {units})) +
                                             Tensor::uniform({units, size}, -drift, drift, random) *
                                                 Tensor::uniform({units, 1}, 0, 1, random));
    own.select(0, 0).copy_from(Tensor::uniform({size}, -0.1F, 0.1F, random));
    if (k == 1) own.select(0, 1).fill(0);
    if (k == 2) own.select(0, 2).narrow(0, 0, size / 4).fill(0);
  }
  return clients;
}

// New units are numbered by row, whichever of their columns they took.
UnitMap solve(const UnitScores& scores, Index rows, Index width) {
  UnitMap map;
  for (Index next = width;
       const Index column : best_assignment(scores.values, rows, scores.columns))
    map.push_back(static_cast<std::int32_t>(column < width ? column : next++));
  return map;
}

TEST_CASE("Bounded products hold the true ones, and lead to the same assignment") {
  Random random(1);
  Index bounded = 0;
  Index refined = 0;
  Index given_up = 0;
  for (int trial = 0; trial < 40; ++trial) {
    CAPTURE(trial);
    const Index rows = 8 + random.below(20);
    const Index size = 40 + random.below(100);
    GlobalUnits global({.gamma = std::exp(random.uniform(-3, 3))}, 12, size);
    for (const Tensor& units : drifted_clients(6, rows, size, random)) {
      const Index width = global.width();
      const UnitProducts exact = global.products(units, /*bounded=*/false);
      UnitProducts products = global.products(units, /*bounded=*/true);
      bool within = true;
      for (Index row = 0; row < rows; ++row) {
        for (Index j = 0; j < width; ++j) {
          const double excess = products.upper(row)[j] - exact.upper(row)[j];
          within &=
              excess > -1e-4 && excess < 2 * products.tail(row) * products.sum_tails()[j] + 1e-4;
        }
      }
      REQUIRE(within);

      UnitScores scores{};
      for (global.score(products, scores);
           products.refine(best_assignment(scores.values, rows, scores.columns)); ++refined)
        global.score(products, scores);
      ++(products.all_exact() ? given_up : bounded);
      const UnitScores all = global.scores(units);
      REQUIRE(scores.columns >= all.columns);
      const UnitMap wanted = solve(all, rows, width);
      REQUIRE(solve(scores, rows, width) == wanted);
      global.add(units, wanted);
    }
  }
  CHECK(bounded > 40);
  CHECK(refined > 10);
  CHECK(given_up > 50);
}

TEST_CASE("Long units are matched as by all their products, on any number of threads") {
  Random random(GENERATE(1, 2, 3));
  constexpr Index rows = 230;
  constexpr Index size = 900;
  const std::vector<Tensor> clients = drifted_clients(3, rows, size, random);
  const UnitPrior prior{.gamma = 0.5};

  GlobalUnits global(prior, 3, size);
  std::vector<UnitMap> maps(3);
  std::vector<Index> order{0, 1, 2};
  Random sweeping;
  for (int pass = 0; pass < 6; ++pass, sweeping.shuffle(order)) {
    bool moved = pass == 0;
    for (const Index k : order) {
      if (pass > 0) {
        const UnitMap numbers = global.remove(clients[k], maps[k]);
        for (UnitMap& map : maps) {
          for (std::int32_t& unit : map) unit = numbers[unit];
        }
      }
      const Index width = global.width();
      const UnitMap before = std::exchange(maps[k], solve(global.scores(clients[k]), rows, width));
      for (std::size_t u = 0; u < before.size(); ++u)
        moved |= before[u] != (maps[k][u] < width ? maps[k][u] : -1);
      global.add(clients[k], maps[k]);
    }
    if (!moved) break;
  }
  for (const int threads : {1, 3}) {
    kernels::ThreadPool(threads).run([&] {
      const Matching matching = match_units(clients, prior, Random());
      CHECK(matching.maps == maps);
      CHECK((matching.global.means(false).to_vector() == global.means(false).to_vector()));
    });
  }
}

}  // namespace
}  // namespace fedengine::federated
