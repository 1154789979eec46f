#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>

#include <fedengine/kernels/embedding.hpp>
#include <fedengine/tests/conformance/layer.hpp>

namespace fedengine::conformance {
namespace {

using kernels::EmbeddingBackward;
using kernels::EmbeddingForward;
using kernels::EmbeddingShape;
using kernels::ReadTokens;

void read_tokens(const ReadTokens& call) {
  for (Index row = 0; row < call.rows; ++row) {
    const Index first = row * call.steps;
    Index length = 0;
    for (Index t = 0; t < call.steps; ++t) {
      const float token = call.tokens[first + t];
      call.ids[first + t] = token >= 0 && token < 0x1p24F ? static_cast<std::int32_t>(token) : -1;
      if (call.ids[first + t] != 0) length = t + 1;
    }
    call.lengths[row] = static_cast<std::int32_t>(length);
    call.last[row] = static_cast<std::int32_t>(length > 0 ? first + length - 1 : -1);
    if (call.targets == nullptr) continue;
    std::fill_n(call.targets + first, call.steps, -1);
    for (Index t = 1; t < length; ++t) call.targets[first + t - 1] = call.ids[first + t];
    if (length > 0) call.targets[first + length - 1] = call.labels[row];
  }
}

bool names_a_row(const EmbeddingShape& s, Index id) { return id >= 0 && id < s.vocabulary; }
bool has_gradient(const EmbeddingShape& s, Index id) {
  return names_a_row(s, id) && id != s.padding;
}

void forward(const EmbeddingForward& call) {
  const EmbeddingShape& s = call.shape;
  for (Index i = 0; i < s.clients * s.count; ++i) {
    const float* weight = call.weight.data + i / s.count * call.weight.stride;
    const Index id = call.ids[i];
    for (Index j = 0; j < s.size; ++j) {
      call.y[i * s.size + j] = names_a_row(s, id) ? weight[id * s.size + j] : not_a_number;
    }
  }
}

void backward(const EmbeddingBackward& call) {
  const EmbeddingShape& s = call.shape;
  for (Index client = 0; client < s.clients; ++client) {
    std::vector<double> d_weight(s.vocabulary * s.size);
    for (Index i = client * s.count; i < (client + 1) * s.count; ++i) {
      const Index id = call.ids[i];
      if (!has_gradient(s, id)) continue;
      for (Index j = 0; j < s.size; ++j) d_weight[id * s.size + j] += call.dy[i * s.size + j];
    }
    store_gradient(call.d_weight, client, d_weight);
  }
}

void check_tokens(Trial& trial, Index rows, Index steps, bool with_targets) {
  constexpr std::array odd{0.0F, -0.0F, -1.0F, not_a_number, infinity, 0x1p24F, 0x1p24F - 1, 3e9F};
  Random& random = trial.random();
  std::vector<float> values = trial.whole(rows * steps, 1, 90);
  std::vector<std::int32_t> answers(rows);
  for (Index row = 0; row < rows; ++row) {
    const Index length = row == 0 ? steps : row == 1 ? 0 : random.below(steps + 1);
    for (Index t = 0; t < steps; ++t) {
      float& value = values[row * steps + t];
      if (random.below(4) == 0) value = odd[random.below(std::ssize(odd))];
      if (t >= length) value = 0;
    }
    answers[row] = static_cast<std::int32_t>(random.below(90) - 1);
  }
  trial.misalign(steps % 2 == 1);
  const auto tokens = trial.input("tokens", values);
  const auto ids = trial.output<std::int32_t>("ids", rows * steps);
  const auto lengths = trial.output<std::int32_t>("lengths", rows);
  const auto last = trial.output<std::int32_t>("last", rows);
  Array<std::int32_t> labels;
  Array<std::int32_t> targets;
  if (with_targets) {
    labels = trial.input("labels", answers);
    targets = trial.output<std::int32_t>("targets", rows * steps);
  }
  trial.run([&](Side on) {
    return ReadTokens{rows,    steps,       on(tokens), on(labels),
                      on(ids), on(lengths), on(last),   on(targets)};
  });
}

/// As in a text, a few ids are very common. Some are the padding, and some are no row at all.
std::vector<std::int32_t> draw_ids(Random& random, const EmbeddingShape& s) {
  const std::array<Index, 8> common{
      0, 0, s.vocabulary - 1, s.vocabulary / 2, s.vocabulary / 2, -1, s.vocabulary, INT32_MAX};
  std::vector<std::int32_t> ids(s.clients * s.count);
  for (std::int32_t& id : ids) {
    const bool is_common = s.count > 1 && random.below(2) == 0;
    id = static_cast<std::int32_t>(is_common ? common[random.below(std::ssize(common))]
                                             : random.below(s.vocabulary));
  }
  return ids;
}

void check_forward(Trial& trial, const EmbeddingShape& s, const Variant& variant) {
  const Layer layer(trial, variant, s.clients, 0, s.vocabulary * s.size, 0, 0);
  const auto ids = trial.input("ids", draw_ids(trial.random(), s));
  const Weights weight = layer.place("weight", layer.weight);
  const auto y = trial.output("y", s.clients * s.count * s.size);
  trial.run([&](Side on) { return EmbeddingForward{s, on(ids), weight.on(on), on(y)}; });
}

void check_backward(Trial& trial, const EmbeddingShape& s, const Variant& variant) {
  Layer layer(trial, variant, s.clients, 0, s.vocabulary * s.size, 0, s.count * s.size);
  const std::vector<std::int32_t> drawn = draw_ids(trial.random(), s);
  std::map<std::array<Index, 2>, Index> uses;
  Index most_uses = 0;
  for (Index i = 0; i < std::ssize(drawn); ++i) {
    if (has_gradient(s, drawn[i])) {
      most_uses = std::max(most_uses, ++uses[{i / s.count, drawn[i]}]);
    } else {
      std::fill_n(&layer.dy[i * s.size], s.size, not_a_number);
    }
  }
  const auto ids = trial.input("ids", drawn);
  const auto dy = trial.input("dy", layer.dy);
  const Weights weight =
      layer.place("weight", layer.weight, variant.d_weight, Trial::sum_error(most_uses));
  trial.run([&](Side on) { return EmbeddingBackward{s, on(ids), on(dy), weight.target_on(on)}; });
}

void add_cases(Cases& cases, const EmbeddingShape& s, const Variant& variant) {
  const std::string name = fmt::format("clients={} count={} {}x{} padding={} {}", s.clients,
                                       s.count, s.vocabulary, s.size, s.padding, variant.str());
  cases.push_back({"embedding_forward/" + name, [=](Trial& t) { check_forward(t, s, variant); }});
  cases.push_back({"embedding_backward/" + name, [=](Trial& t) { check_backward(t, s, variant); }});
}

}  // namespace

void add_embedding(kernels::Backend& reference, Cases& cases) {
  reference.provide<ReadTokens>(read_tokens);
  reference.provide<EmbeddingForward>(forward);
  reference.provide<EmbeddingBackward>(backward);

  for (const auto& [rows, steps] :
       {std::pair<Index, Index>{1, 1}, {9, 1}, {7, 5}, {10, 32}, {3, 33}, {21, 80}, {300, 3}}) {
    for (const bool targets : {false, true}) {
      cases.push_back(
          {fmt::format("read_tokens/{}x{}{}", rows, steps, targets ? " targets" : ""),
           [=, rows = rows, steps = steps](Trial& t) { check_tokens(t, rows, steps, targets); }});
    }
  }

  // Clients, count, vocabulary, size, padding.
  const std::vector<EmbeddingShape> shapes{
      {1, 1, 1, 1, -1},      {2, 7, 5, 3, 0},       {3, 33, 90, 8, 0},     {1, 64, 2, 17, -1},
      {2, 800, 90, 8, 0},    {3, 50, 1000, 5, 500}, {1, 257, 256, 33, -1}, {2, 20, 11, 300, 10},
      {2, 2500, 300, 2, -1}, {1, 1100, 70000, 1, 0}};
  Index number = 0;
  for (const EmbeddingShape& shape : shapes) {
    for (const Target target : {number % 2 == 0 ? Target::step : Target::accumulate,
                                number % 3 == 0 ? Target::scaled : Target::overwrite}) {
      add_cases(cases, shape, {target, Target::absent, true, number % 4 < 2});
    }
    ++number;
  }
  add_cases(cases, EmbeddingShape{2, 7, 5, 3, 0}, {Target::absent, Target::absent});
}

}  // namespace fedengine::conformance
