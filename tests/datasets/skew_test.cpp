// The splits by labels, by quantity and by speaker, minimum sizes, and clients' test samples.

#include <algorithm>
#include <set>

#include <fedengine/datasets/load.hpp>
#include <fedengine/datasets/speakers.hpp>
#include <fedengine/datasets/split.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/tensors.hpp>

namespace fedengine::datasets {
namespace {

using Samples = std::vector<std::int32_t>;

const Dataset& data() {
  static const Dataset made = random_images({1, 1, 1}, 10, 6000, 1000, Random(3));
  return made;
}

Samples sorted(Samples samples) {
  std::ranges::sort(samples);
  return samples;
}

std::vector<double> label_counts(std::span<const std::int32_t> samples) {
  std::vector<double> counts(10);
  for (const std::int32_t sample : samples) ++counts[data().labels.data<std::int32_t>()[sample]];
  return counts;
}

TEST_CASE("labels:N gives each client N classes, shared evenly, and uses every sample") {
  for (const auto& [labels, clients] :
       {std::pair{1, 10}, {2, 5}, {2, 10}, {3, 4}, {4, 37}, {10, 3}}) {
    CAPTURE(labels, clients);
    const Partition partition =
        split(data(), "labels:" + std::to_string(labels), clients, Random(labels));
    CHECK(sorted(partition.samples) == data().train_samples());
    std::vector<std::set<double>> shares(10);
    for (Index client = 0; client < clients; ++client) {
      const std::vector<double> counts = label_counts(partition.samples_of(client));
      CHECK(std::ranges::count(counts, 0) == 10 - labels);
      for (int label = 0; label < 10; ++label) {
        if (counts[label] > 0) shares[label].insert(counts[label]);
      }
    }
    for (const std::set<double>& sizes : shares) CHECK(*sizes.rbegin() - *sizes.begin() <= 1);
  }
  CHECK_REFUSED(split(data(), "labels:11", 0, Random()), "more than the 10 classes");
  CHECK_REFUSED(split(data(), "labels:5", 3000, Random()), "use fewer clients");
  CHECK_REFUSED(check_partition_spec("labels:1.5"), "whole number");
}

TEST_CASE("quantity:ALPHA skews the sizes and not the labels") {
  const Partition partition = split(data(), "quantity:0.5", 10, Random());
  CHECK(sorted(partition.samples) == data().train_samples());
  std::vector<Index> sizes;
  for (Index client = 0; client < 10; ++client) {
    const auto size = static_cast<double>(sizes.emplace_back(partition.size_of(client)));
    for (const double count : label_counts(partition.samples_of(client)))
      CHECK(std::abs(count - size / 10) < 1 + 4 * std::sqrt(size / 10));
  }
  CHECK(std::ranges::max(sizes) > 10 * std::ranges::min(sizes));
}

TEST_CASE("A minimum size is met without retrying, or refused by name") {
  for (const char* spec : {"dirichlet:0.1", "dirichlet:1e-9", "quantity:0.01"}) {
    for (const Index min_size : {1, 10, 60}) {
      const Partition partition = split(data(), spec, 100, Random(), {min_size});
      CHECK(sorted(partition.samples) == data().train_samples());
      for (Index client = 0; client < 100; ++client) REQUIRE(partition.size_of(client) >= min_size);
    }
  }
  for (const char* spec : {"dirichlet:0.1", "quantity:1", "iid", "labels:2"}) {
    CHECK_REFUSED(split(data(), spec, 100, Random(), {61}), "min-client-size");
  }
}

TEST_CASE("A holdout moves a share of each client's own samples into the test set") {
  const Partition whole = split(data(), "dirichlet:0.02", 60, Random());
  const Partition parted = split(data(), "dirichlet:0.02", 60, Random(), {.holdout = 0.25});
  for (Index client = 0; client < 60; ++client) {
    Samples own(parted.samples_of(client).begin(), parted.samples_of(client).end());
    REQUIRE(!own.empty());
    CHECK_THAT(static_cast<double>(own.size()), WithinAbs(0.75 * whole.size_of(client), 0.5));
    for (std::size_t i = 0; i < parted.test.size(); ++i) {
      if (parted.test_owners[i] == client) own.push_back(parted.test[i]);
    }
    CHECK(std::ranges::is_permutation(own, whole.samples_of(client)));
  }
  CHECK_REFUSED(split(data(), "iid", 6000, Random(), {.holdout = 0.9}), "no client a test sample");
  CHECK_REFUSED(split(data(), "iid", 0, Random(), {.holdout = 25}), "holdout must be");
}

TEST_CASE("Without test samples of its own, a client is tested on its own mix of labels") {
  const Partition partition = split(data(), GENERATE("dirichlet:0.3", "labels:2"), 4, Random());
  const Samples owners = test_owners(data(), partition);
  const std::vector<double> trained = label_counts(partition.samples);
  const std::vector<double> tested = label_counts(partition.test);
  for (Index client = 0; client < 4; ++client) {
    Samples own;
    for (std::size_t i = 0; i < owners.size(); ++i) {
      if (owners[i] == client) own.push_back(partition.test[i]);
    }
    for (int label = 0; label < 10; ++label) {
      const double share =
          label_counts(partition.samples_of(client))[label] / std::max(trained[label], 1.0);
      CHECK(std::abs(label_counts(own)[label] - share * tested[label]) < 1);
    }
  }
}

TEST_CASE("A play's natural clients are its speakers") {
  const std::string play =
      "Prologue.\n\nAnna:\nHéllo you:\nBob:\n\nBOB:\nGood day\n\nANNA:\nBye then.";
  const auto sources = speakers_of(play, 10, 6);
  REQUIRE(sources != nullptr);
  CHECK(sources->names == std::vector<std::string>{"Anna", "BOB"});
  CHECK(sources->of_sample == Samples{-1, 0, 0, 1, 1, 0});
  CHECK(speakers_of("Dear all:\nHi.\n\nSo it\ngoes.\n\nNote:\nThis.\n\nThe end.", 10, 4) ==
        nullptr);

  Dataset spoken = random_images({1, 1, 1}, 2, 6, 1, Random());
  CHECK_REFUSED(split(spoken, "natural", 0, Random()), "names its own clients");
  spoken.sources = sources;
  CHECK(split(spoken, "natural", 0, Random()).samples == Samples{1, 2, 5, 3, 4});
  CHECK(split(spoken, "natural", 0, Random(), {3}).names == std::vector<std::string>{"Anna"});
  CHECK_REFUSED(split(spoken, "natural", 3, Random()), "only 2 clients");
}

}  // namespace
}  // namespace fedengine::datasets
