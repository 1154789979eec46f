// The commands on far more clients than a figure can show.

#include <algorithm>

#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/tools/sandbox.hpp>

namespace fedengine::tests {
namespace {

TEST_CASE("a large population has a small report, and its saved split gives the same run") {
  const Sandbox box;
  const std::string data = " --dataset synthetic:100000 ";
  const std::string run = "fedengine run --clients-per-round 20 --rounds 2 --device cpu" + data;
  const Outcome outcome = succeed(box, run + "--clients 50000 --out dealt");
  CHECK_THAT(outcome.out, ContainsSubstring("With 10,000 test samples for 50,000 clients"));
  CHECK(std::ranges::count(box.read("dealt/clients.csv"), '\n') == 50'001);
  const std::string report = box.read("dealt/report.html");
  CHECK(report.size() < 100'000);
  CHECK_THAT(report, ContainsSubstring("100 of 50,000 clients"));

  succeed(box, "fedengine partition --clients 50000 --out split.csv" + data);
  succeed(box, run + "--partition file:split.csv --out read");
  CHECK(same_model(box, "dealt", "read"));
  CHECK((box.read("dealt/clients.csv") == box.read("read/clients.csv")));
}

}  // namespace
}  // namespace fedengine::tests
