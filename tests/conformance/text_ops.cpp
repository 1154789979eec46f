#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

#include <fedengine/engine/ops.hpp>
#include <fedengine/tests/conformance/text_ops.hpp>

namespace fedengine::conformance {
namespace {

using Tensors = std::vector<Tensor>;
using In = const Tensors&;

const char* name_of(Cell cell) { return cell == Cell::lstm ? "lstm" : "tanh"; }

// The shapes of `input`, then those of a layer's weights after any client axis in `cohort`.
std::vector<Shape> with_layer(const Shape& input, Cell cell, const Shape& cohort, Index hidden) {
  const Index gates = kernels::RecurrentShape{.hidden = hidden, .cell = cell}.gates();
  return {input, cohort + Shape{gates, input[input.rank() - 1]}, cohort + Shape{gates, hidden},
          cohort + Shape{gates}, cohort + Shape{gates}};
}

RecurrentWeights layer_of(In x) { return {x[1], x[2], x[3], x[4]}; }

// Texts of 2, 4, 0 and 3 tokens below 5.
Tokens ragged_texts(Device device) {
  return read_tokens(
      Tensor::from({3, 3, 0, 0, 1, 4, 0, 3, 0, 0, 0, 0, 2, 1, 2, 0}, {4, 4}, device));
}

void add_gradients(const AddGradientCase& add) {
  const auto look_up = [](In x) { return embedding(ragged_texts(x[0].device()).ids, x[0]); };
  add("embedding", {{5, 3}}, look_up);
  add("embedding in a cohort", {{2, 5, 3}}, look_up);
  add("embedding with a weight used twice", {{5, 3}},
      [=](In x) { return linear(look_up(x), x[0]); });
  add("last_step", {{4, 4, 3}}, [](In x) { return last_step(x[0], ragged_texts(x[0].device())); });
  for (const Cell cell : {Cell::lstm, Cell::tanh}) {
    const std::string name = fmt::format("recurrent {}", name_of(cell));
    add(name, with_layer({2, 3, 2}, cell, {}, 3),
        [=](In x) { return recurrent(cell, x[0], layer_of(x)); });
    add(name + " on ragged texts in a cohort", with_layer({4, 4, 3}, cell, {2}, 2), [=](In x) {
      return recurrent(cell, x[0], layer_of(x), ragged_texts(x[0].device()).lengths);
    });
    add(name + " with weights used twice", with_layer({2, 2, 2}, cell, {}, 2),
        [=](In x) { return recurrent(cell, recurrent(cell, x[0], layer_of(x)), layer_of(x)); });
  }
}

// Each text's last state, then the gradients of their sum of squares.
Tensors outcome(Cell cell, const Tensor& texts, Tensors weights) {
  for (Tensor& weight : weights) weight = weight.with_grad();
  const Tokens tokens = read_tokens(texts);
  const Tensor x = embedding(tokens.ids, weights[0], /*padding=*/0);
  Tensors results{last_step(recurrent(cell, x, layer_of(weights), tokens.lengths), tokens)};
  (results[0] * results[0]).backward();
  for (const Tensor& weight : weights) results.push_back(weight.grad());
  return results;
}

// A cohort against each of its clients alone, with only its own `rows`.
void check_cohort(Trial& trial, Cell cell, const std::vector<Index>& rows) {
  constexpr Index vocabulary = 11, steps = 6;
  const Index clients = std::ssize(rows);
  const Index batch = std::ranges::max(rows);
  std::vector<float> tokens = trial.whole(clients * batch * steps, 1, vocabulary - 1);
  for (Index i = 0; i < clients * batch; ++i) {
    const Index length = i % batch < rows[i / batch] ? 1 + trial.random().below(steps) : 0;
    std::fill_n(tokens.begin() + i * steps + length, steps - length, 0);
  }
  const Tensor texts = Tensor::from(tokens, {clients * batch, steps}, trial.device());
  Tensors weights;
  for (const Shape& shape : with_layer({clients, vocabulary, 5}, cell, {clients}, 19))
    weights.push_back(Tensor::uniform(shape, -0.25F, 0.25F, trial.random(), trial.device()));
  const Tensors together = outcome(cell, texts, weights);

  const double error = Trial::sum_error(200) + trial.product_error(4);
  for (Index client = 0; client < clients; ++client) {
    const auto share = [&](const Tensors& whole, const Tensor& samples) {
      Tensors own{samples.narrow(0, client * batch, std::max<Index>(rows[client], 1))};
      for (const Tensor& weight : std::span(whole).last(weights.size()))
        own.push_back(weight.select(0, client));
      return own;
    };
    const Tensors given = share(weights, texts);
    const Tensors alone = outcome(cell, given[0], {given.begin() + 1, given.end()});
    const Tensors in_cohort = share(together, together[0]);
    for (std::size_t part = 0; part < alone.size(); ++part) {
      const std::vector<float> got = in_cohort[part].to_vector();
      const std::vector<float> wanted = alone[part].to_vector();
      for (Index i = 0; i < std::ssize(got); ++i) {
        // A client without rows has a padding row, whose state and gradients are exactly zero.
        const bool close = std::abs(got[i] - wanted[i]) <= error * (1 + std::abs(wanted[i]));
        if (close && (rows[client] > 0 || got[i] == 0)) continue;
        throw std::runtime_error(fmt::format("client {}: result {}[{}] is {}, and alone {}", client,
                                             part, i, got[i], wanted[i]));
      }
    }
  }
}

}  // namespace

void add_text_ops(Cases& cases, const AddGradientCase& add_gradient) {
  add_gradients(add_gradient);
  for (const Cell cell : {Cell::lstm, Cell::tanh}) {
    for (const std::vector<Index>& rows : {std::vector<Index>{3}, {0, 2}, {10, 3, 0, 1, 7}}) {
      cases.push_back(
          {fmt::format("cohort/embedding and recurrent {} clients={}", name_of(cell), rows.size()),
           [=](Trial& trial) { check_cohort(trial, cell, rows); }});
    }
  }
}

}  // namespace fedengine::conformance
