#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include <fedengine/kernels/random.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

using kernels::AddNoise;
using kernels::Bernoulli;
using kernels::Dropout;

// Philox itself is shared with the back ends, and is tested against its published values.
using Bits = std::array<std::uint32_t, 4>;

double fraction(std::uint32_t bits) { return (bits >> 8) * 0x1p-24; }

// Each of these is y, for the element that has bits[i].

double element(const Dropout& call, double x, const Bits& bits, Index i) {
  return x * (fraction(bits[i]) >= call.probability ? 1 / (1.0 - call.probability) : 0);
}

double element(const Bernoulli& /*call*/, double x, const Bits& bits, Index i) {
  if (std::isnan(x)) return x;
  return fraction(bits[i]) < x ? 1 : 0;
}

double element(const AddNoise& call, double x, const Bits& bits, Index i) {
  const Index first = i - i % 2;
  const double radius = std::sqrt(-2 * std::log(double{kernels::positive_unit_float(bits[first])}));
  const double angle = (2 * fraction(bits[first + 1]) - 1) * std::numbers::pi;
  return x + call.scale * radius * (i == first ? std::cos(angle) : std::sin(angle));
}

template <class Call>
void draw(const Call& call) {
  for (Index client = 0; client < call.clients; ++client) {
    for (Index i = 0; i < call.size; ++i) {
      const Bits bits = kernels::philox(call.keys[client], i / 4, call.stream);
      const Index at = client * call.size + i;
      call.y[at] = static_cast<float>(element(call, call.x[at], bits, i % 4));
    }
  }
}

template <class Call>
void check(Trial& trial, Call call, const Tolerance& tolerance) {
  trial.misalign(call.size % 2 == 1);
  std::vector<std::uint64_t> drawn(call.clients);
  for (std::uint64_t& key : drawn) key = trial.random().bits64();
  std::vector<float> values = trial.uniform(call.clients * call.size, 0.01F, 1);
  const std::array special{not_a_number, -200.0F, 0.0F, 1.0F};
  for (std::size_t i = 5; i < values.size(); i += 7) values[i] = special[i % special.size()];

  const auto keys = trial.input("keys", drawn);
  const auto x = trial.input("x", values);
  const auto y = trial.output("y", std::ssize(values), tolerance);
  trial.run([&](Side on) {
    call.keys = on(keys);
    call.x = on(x);
    call.y = on(y);
    return call;
  });
}

}  // namespace

void add_random(kernels::Backend& reference, Cases& cases) {
  reference.provide<Dropout>(draw<Dropout>);
  reference.provide<Bernoulli>(draw<Bernoulli>);
  reference.provide<AddNoise>(draw<AddNoise>);

  const auto add = [&]<class Call>(const Call& call, const std::string& more,
                                   const Tolerance& tolerance) {
    cases.push_back(
        {fmt::format("{}/clients={} size={}{}", Call::name, call.clients, call.size, more),
         [=](Trial& trial) { check(trial, call, tolerance); }});
  };
  struct Setting {
    Index clients, size;
    float amount;
    std::uint64_t stream;
  };
  for (const auto& [clients, size, amount, stream] : {Setting{1, 1, 0.5F, 0},
                                                      {5, 3, 0.5F, 0},
                                                      {3, 17, 0.25F, 1},
                                                      {2, 64, 0.9F, 2},
                                                      {2, 37, 0, 0},
                                                      {4, 130, 0.2F, 0x123456789A},
                                                      {2, 10'001, 0.5F, 3}}) {
    // With no absolute tolerance, the masks must be equal.
    add(Dropout{clients, size, amount, nullptr, stream}, fmt::format(" probability={}", amount),
        {0, 4 * roundoff});
    add(Bernoulli{clients, size, nullptr, stream}, "", {});
    // A radius of up to 7 multiplies the roundings of an angle of up to pi, and of its sine.
    add(AddNoise{clients, size, amount, nullptr, stream}, fmt::format(" scale={}", amount),
        {amount * 7 * 8 * roundoff, 2 * roundoff});
  }
}

}  // namespace fedengine::conformance
