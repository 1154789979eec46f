#include <fmt/format.h>

#include <array>
#include <cmath>

#include <fedengine/kernels/fixed_point.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

using kernels::AddFixedPoint;
using kernels::fixed_point_limit;
using kernels::MergeFixedPoint;
using kernels::ReadFixedPoint;

void add(const AddFixedPoint& call) {
  for (Index client = 0; client < call.clients; ++client) {
    for (Index i = 0; i < call.size; ++i) {
      const double value = call.values.data[client * call.values.stride + i];
      if (std::abs(value) < fixed_point_limit) {
        call.sum[i] += std::llrint(call.weights[client] * value * kernels::fixed_point_one);
      } else {
        call.faults[client] = 1;
      }
    }
  }
}

void merge(const MergeFixedPoint& call) {
  for (Index i = 0; i < call.size; ++i) call.sum[i] += call.other[i];
}

void read(const ReadFixedPoint& call) {
  for (Index i = 0; i < call.size; ++i) {
    call.y[i] = static_cast<float>(static_cast<double>(call.sum[i]) / kernels::fixed_point_one);
  }
}

// Of both signs, and of every size below 2^60.
std::vector<std::int64_t> draw_sums(Trial& trial, Index size) {
  trial.misalign(size % 2 == 1);
  std::vector<std::int64_t> sums(size);
  for (std::int64_t& sum : sums) {
    const auto bits = static_cast<std::int64_t>(trial.random().bits64());
    sum = bits >> (3 + trial.random().below(60));
  }
  return sums;
}

// The values are of every size below 2^`bits`.
void check_add(Trial& trial, Index clients, Index size, float fault, int bits = 22) {
  const auto sum = trial.input("sum", draw_sums(trial, size));
  std::vector<float> numbers = trial.uniform(clients * size);
  for (float& number : numbers) {
    number = std::ldexp(number, static_cast<int>(trial.random().below(42 + bits)) - 42);
  }
  std::vector<float> shares = trial.uniform(clients, 0, 1 / static_cast<float>(clients));
  // At a weight of a half, these are the largest values and ties in both directions.
  shares.front() = 0.5F;
  const float largest = std::nextafter(std::ldexp(1.0F, bits), 0.0F);
  const std::array edges{largest, -largest, 0x1p-40F, 0x3p-40F, -0x1p-40F, -0x3p-40F, 0x5p-40F};
  for (Index i = 0; i < std::min(size, std::ssize(edges)); ++i) numbers[i] = edges[i];
  if (fault != 0) numbers[clients * size - 1 - trial.random().below(size)] = fault;

  const Index stride = trial.misaligned() ? size + 3 : size + 16;
  const auto values = trial.input("values", spread(numbers, size, stride));
  const auto weights = trial.input("weights", shares);
  std::vector<float> earlier(clients);
  if (clients > 2) earlier[1] = 1;
  const auto faults = trial.input("faults", earlier);
  trial.run([&](Side on) {
    return AddFixedPoint{clients, size, {on(values), stride}, on(weights), on(sum), on(faults)};
  });
}

}  // namespace

void add_fixed_point(kernels::Backend& reference, Cases& cases) {
  reference.provide<AddFixedPoint>(add);
  reference.provide<MergeFixedPoint>(merge);
  reference.provide<ReadFixedPoint>(read);

  for (const Index size : {1, 3, 7, 8, 17, 64, 65, 10'004}) {
    const Index clients = 1 + size % 5;
    cases.push_back({fmt::format("add_fixed_point/clients={} size={}", clients, size),
                     [=](Trial& trial) { check_add(trial, clients, size, 0); }});
    cases.push_back({fmt::format("merge_fixed_point/size={}", size), [=](Trial& trial) {
                       const auto other = trial.input("other", draw_sums(trial, size));
                       const auto sum = trial.input("sum", draw_sums(trial, size));
                       trial.run(
                           [&](Side on) { return MergeFixedPoint{size, on(other), on(sum)}; });
                     }});
    cases.push_back({fmt::format("read_fixed_point/size={}", size), [=](Trial& trial) {
                       const auto sum = trial.input("sum", draw_sums(trial, size));
                       const auto y = trial.output("y", size);
                       trial.run([&](Side on) { return ReadFixedPoint{size, on(sum), on(y)}; });
                     }});
  }
  // Around the size up to which the CPU has a quicker way to round.
  for (const int bits : {0, 10, 11, 12, 13}) {
    cases.push_back({fmt::format("add_fixed_point/values below 2^{}", bits),
                     [=](Trial& trial) { check_add(trial, 2, 1037, 0, bits); }});
  }
  cases.push_back({"add_fixed_point/small values and a NaN",
                   [](Trial& trial) { check_add(trial, 2, 1037, not_a_number, 0); }});
  for (const float fault :
       {not_a_number, infinity, -infinity, fixed_point_limit, -fixed_point_limit}) {
    for (const Index size : {3, 320}) {
      cases.push_back({fmt::format("add_fixed_point/size={} with {}", size, fault),
                       [=](Trial& trial) { check_add(trial, 3, size, fault); }});
    }
  }
}

}  // namespace fedengine::conformance
