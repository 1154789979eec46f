// The models that read text: an embedding, recurrent layers, and a dense layer on the top state.

#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/loss.hpp>
#include <fedengine/engine/ops/reduce.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/embedding.hpp>
#include <fedengine/nn/models/family.hpp>
#include <fedengine/nn/recurrent.hpp>

namespace fedengine::nn {
namespace {

struct Design {
  Cell cell;
  Index vocabulary, classes;
  bool next_token;
  Widths widths;  // The embedding's, then each recurrent layer's.
  Links projection;

  const char* name() const { return cell == Cell::lstm ? "lstm" : "rnn"; }
  Index gates_per_unit() const {
    return kernels::RecurrentShape{.hidden = 1, .cell = cell}.gates();
  }
};

class TextModel final : public Network {
 public:
  explicit TextModel(Design design) : design_(std::move(design)) {}

  Tensor features(const Tensor& x) override {
    const Tokens tokens = read_tokens(x);
    return top_.features(last_step(states(tokens), tokens));
  }
  Tensor head(const Tensor& features) override { return top_.head(features); }
  bool is_static() const override { return true; }

  Assessment assess(const Tensor& x, const Tensor& labels, const Tensor& correct) override {
    if (!design_.next_token) return Network::assess(x, labels, correct);
    const Tokens tokens = read_tokens(x, labels);
    const Tensor h = states(tokens);
    const Tensor hits = correct.defined() ? Tensor::empty({x.numel()}, x.device()) : Tensor();
    const Tensor losses =
        cross_entropy_rows(top_(h.reshape({x.numel(), -1})), tokens.targets.reshape({-1}), hits);
    if (correct.defined()) correct.copy_from(batch_mean(hits, tokens.lengths));
    return {top_.features(last_step(h, tokens)), batch_mean(losses, tokens.lengths)};
  }

  std::vector<PermutationGroup> permutation_groups() const override {
    using Kind = PermutationGroup::Kind;
    std::vector<PermutationGroup> groups{
        {.units = design_.widths.front(),
         .producers = {{"embedding.weight", 1}},
         .kind = design_.next_token ? Kind::embedding : Kind::words}};
    for (std::size_t layer = 0; layer + 1 < design_.widths.size(); ++layer) {
      const auto tensor = [&](const char* name) {
        return fmt::format("{}.{}_l{}", design_.name(), name, layer);
      };
      const auto gates = [&](const char* name) {
        return UnitAxis{.tensor = tensor(name), .copies = design_.gates_per_unit()};
      };
      groups.back().consumers = {{tensor("weight_ih"), 1}};
      groups.push_back(
          {.units = design_.widths[layer + 1],
           .producers = {gates("weight_ih"), gates("bias_ih")},
           .followers = {gates("weight_hh"), {tensor("weight_hh"), 1}, gates("bias_hh")},
           .kind = Kind::recurrent});
    }
    groups.back().consumers = {{"fc1.weight", 1}};
    std::ranges::move(top_.permutation_groups(), std::back_inserter(groups));
    return groups;
  }

 private:
  Tensor states(const Tokens& tokens) {
    return layers_.forward(embedding_(tokens.ids), tokens.lengths);
  }

  Design design_;
  Embedding& embedding_ =
      add_module("embedding", Embedding(design_.vocabulary, design_.widths.front(), /*padding=*/0));
  Recurrent& layers_ = add_module(
      design_.name(), Recurrent(design_.cell, design_.widths.front(),
                                Widths(design_.widths.begin() + 1, design_.widths.end())));
  Chain& top_ = add_module("", Chain(design_.projection, {design_.widths.back()}, design_.classes));
};

double size_of(const Design& design) {
  const std::vector<double> widths(design.widths.begin(), design.widths.end());
  double parameters = static_cast<double>(design.vocabulary) * widths.front();
  for (std::size_t i = 1; i < widths.size(); ++i) {
    parameters +=
        static_cast<double>(design.gates_per_unit()) * widths[i] * (widths[i - 1] + widths[i] + 2);
  }
  return parameters + count_parameters(design.projection, {design.widths.back()}, design.classes);
}

Architecture text_model(Cell cell, const ModelRequest& request) {
  if (request.widths.size() < 2) {
    throw InputError("it needs at least two widths: the embedding's, then one for each layer");
  }
  const Design design{cell,
                      request.options.vocabulary,
                      request.classes,
                      request.options.next_token,
                      request.widths,
                      projection_head(request.widths.back(), request.options.projection)};
  check_size(size_of(design));
  Widths all = design.widths;
  std::ranges::copy(widths_of(design.projection), std::back_inserter(all));
  return {.widths = all, .build = [design](const Widths& widths) {
            Design wider = design;
            std::copy_n(widths.begin(), design.widths.size(), wider.widths.begin());
            wider.projection =
                resized(design.projection, std::span(widths).subspan(design.widths.size()));
            return std::make_unique<TextModel>(std::move(wider));
          }};
}

ModelEntry entry(Cell cell) {
  return {.name = Design{cell}.name(),
          .make = [cell](const ModelRequest& request) { return text_model(cell, request); },
          .widths = {128, 128, 128},
          .reads_text = true};
}

}  // namespace

ModelFamily text_models() { return {entry(Cell::lstm), entry(Cell::tanh)}; }

}  // namespace fedengine::nn
