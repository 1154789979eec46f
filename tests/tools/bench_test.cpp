// Which data `bench` runs on.

#include <algorithm>
#include <numeric>

#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/tools/sandbox.hpp>
#include <fedengine/tools/cli/workloads.hpp>

namespace fedengine::tests {
namespace {

TEST_CASE("the mlp workload has a client for each of MNIST's writers") {
  const std::vector<Index>& sizes = cli::workloads()[1].client_sizes;
  CHECK(sizes.size() == 539);
  CHECK(std::reduce(sizes.begin(), sizes.end()) == 60'000);
  CHECK(std::ranges::min(sizes) == 19);
  CHECK(std::ranges::max(sizes) == 131);
}

TEST_CASE("bench takes a part of a data set if it fills a round, and says so") {
  const Sandbox box;
  std::filesystem::create_directories(box.path("cache/cifar10"));
  const auto bench_on = [&](std::size_t images) {
    constexpr std::size_t image_bytes = 3073;
    box.write("cache/cifar10/data_batch_1.bin", std::string(images * image_bytes, '\1'));
    box.write("cache/cifar10/test_batch.bin", std::string(image_bytes, '\1'));
    return succeed(
        box, "FEDENGINE_DATA=cache fedengine bench small-cnn --json --seconds 0 --device cpu");
  };
  CHECK_THAT(bench_on(10'600).out, ContainsSubstring(R"("data":"cifar10-part","clients":21,)"));
  const Outcome too_few = bench_on(9999);
  CHECK_THAT(too_few.out, ContainsSubstring(R"("data":"random","clients":100,)"));
  CHECK_THAT(too_few.err,
             ContainsSubstring("9999 training samples of cifar10 do not fill a round"));
}

}  // namespace
}  // namespace fedengine::tests
