#include <fmt/format.h>

#include <fedengine/kernels/random.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

using kernels::Dropout;

// Philox itself is shared with the back ends, and is tested against its published values.
void dropout(const Dropout& call) {
  for (Index client = 0; client < call.clients; ++client) {
    for (Index i = 0; i < call.size; ++i) {
      const std::uint32_t bits = kernels::philox(call.keys[client], i / 4, call.stream)[i % 4];
      const bool kept = (bits >> 8) * 0x1p-24 >= call.probability;
      const Index at = client * call.size + i;
      call.y[at] = static_cast<float>(call.x[at] * (kept ? 1 / (1.0 - call.probability) : 0));
    }
  }
}

void check(Trial& trial, Dropout call) {
  trial.misalign(call.size % 2 == 1);
  std::vector<std::uint64_t> drawn(call.clients);
  for (std::uint64_t& key : drawn) key = trial.random().bits64();
  std::vector<float> values = trial.uniform(call.clients * call.size, 1, 2);
  for (std::size_t i = 5; i < values.size(); i += 7) values[i] = i % 2 == 0 ? not_a_number : -200;

  const auto keys = trial.input("keys", drawn);
  const auto x = trial.input("x", values);
  // With no absolute tolerance, the masks must be equal.
  const auto y = trial.output("y", std::ssize(values), {0, 4 * roundoff});
  trial.run([&](Side on) {
    call.keys = on(keys);
    call.x = on(x);
    call.y = on(y);
    return call;
  });
}

}  // namespace

void add_random(kernels::Backend& reference, Cases& cases) {
  reference.provide<Dropout>(dropout);

  // Clients, size, probability, keys, stream.
  const std::vector<Dropout> calls{{1, 1, 0.5F},
                                   {5, 3, 0.5F},
                                   {3, 17, 0.25F, nullptr, 1},
                                   {2, 64, 0.9F, nullptr, 2},
                                   {2, 37, 0},
                                   {4, 130, 0.2F, nullptr, 0x123456789A},
                                   {2, 10'001, 0.5F, nullptr, 3}};
  for (const Dropout& call : calls) {
    cases.push_back({fmt::format("dropout/clients={} size={} probability={}", call.clients,
                                 call.size, call.probability),
                     [=](Trial& trial) { check(trial, call); }});
  }
}

}  // namespace fedengine::conformance
