// The synthetic data set, and splits among very many clients.

#include <algorithm>

#include <fedengine/datasets/load.hpp>
#include <fedengine/datasets/split.hpp>
#include <fedengine/kernels/threads.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/tensors.hpp>

namespace fedengine::datasets {
namespace {

auto samples_of(const Dataset& data, Index first, Index count) {
  return std::pair(data.inputs.narrow(0, first, count).to_vector<std::uint8_t>(),
                   data.labels.narrow(0, first, count).to_vector<std::int32_t>());
}

TEST_CASE("synthetic labels follow one linear rule, in both sets") {
  const Dataset data = load("synthetic:20000");
  REQUIRE(data.sample_shape == Shape{60});
  REQUIRE(data.classes == 10);
  REQUIRE(data.train_size == 20'000);
  REQUIRE(data.size() == 30'000);
  const auto labels = data.labels.to_vector<std::int32_t>();
  for (std::int32_t label = 0; label < 10; ++label)
    CHECK_THAT(std::ranges::count(labels, label) / 30'000.0, WithinAbs(0.1, 0.03));

  // A perceptron on the training set, with a falling rate.
  std::array<std::array<double, 60>, 10> weights{};
  const auto input = [bytes = data.inputs.data<std::uint8_t>()](Index sample, Index i) {
    return bytes[60 * sample + i] - 127.5;
  };
  const auto predict = [&](Index sample) {
    std::array<double, 10> scores{};
    for (Index k = 0; k < 10; ++k) {
      for (Index i = 0; i < 60; ++i) scores[k] += weights[k][i] * input(sample, i);
    }
    return std::ranges::max_element(scores) - scores.begin();
  };
  for (const double rate : {1.0, 0.5, 0.2, 0.1}) {
    for (const std::int32_t sample : data.train_samples()) {
      const Index guess = predict(sample);
      for (Index i = 0; guess != labels[sample] && i < 60; ++i) {
        weights[labels[sample]][i] += rate * input(sample, i);
        weights[guess][i] -= rate * input(sample, i);
      }
    }
  }
  const auto is_right = [&](Index sample) { return predict(sample) == labels[sample]; };
  CHECK(std::ranges::count_if(data.test_samples(), is_right) > 9500);
}

TEST_CASE("a synthetic sample depends on neither the size nor the threads") {
  Dataset small;
  Dataset large;
  kernels::ThreadPool(1).run([&] { small = load("synthetic:3000"); });
  kernels::ThreadPool(3).run([&] { large = load("synthetic:7001"); });
  CHECK(samples_of(small, 0, 3000) == samples_of(large, 0, 3000));
  CHECK(samples_of(small, 3000, 10'000) == samples_of(large, 7001, 10'000));
  CHECK(samples_of(small, 0, 1).first != samples_of(small, 3000, 1).first);
  CHECK(load("synthetic").train_size == 60'000);
  for (const char* name : {"synthetic:0", "synthetic:100000001", "synthetic:2e6", "synthetic:"})
    CHECK_REFUSED(load(name), "SAMPLES must be from 1 to 100000000");
}

}  // namespace
}  // namespace fedengine::datasets
