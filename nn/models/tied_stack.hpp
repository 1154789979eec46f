#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/models/family.hpp>
#include <fedengine/nn/tied_layer.hpp>

// The models that are Autoencoder or Rbm layers, one after another.
namespace fedengine::nn {

/// Layers named layer1, layer2, ..., which read a sample flattened and mapped to the range 0 to 1.
template <std::derived_from<TiedLayer> Layer>
class TiedStack : public Network {
 public:
  using Options = typename Layer::Options;

  TiedStack(const ModelRequest& request, std::span<const Index> widths, const Options& options)
      : low_(request.options.low), range_(request.options.high - low_) {
    for (Index inputs = request.sample.numel(); const Index width : widths) {
      const std::string name = fmt::format("layer{}", layers_.size() + 1);
      layers_.push_back(&add_module(name, Layer(inputs, width, options)));
      if (!groups_.empty()) {
        groups_.back().consumers.push_back({name + ".weight", 1});
        groups_.back().followers.push_back({name + ".visible_bias"});
      }
      groups_.push_back({width, {{name + ".weight"}, {name + ".bias"}}});
      inputs = width;
    }
  }

  bool is_static() const final { return true; }
  std::vector<PermutationGroup> permutation_groups() const override { return groups_; }

  /// Throws InputError unless such a stack can be made, with `more` parameters after it.
  static void check(const ModelRequest& request, const Options& options, double more = 0) {
    options.validate();
    const ModelOptions& given = request.options;
    if (given.high <= given.low || !std::isnormal(given.high - given.low)) {
      throw InputError(fmt::format("its inputs cannot range from {} to {}", given.low, given.high));
    }
    double parameters = more;
    for (auto inputs = static_cast<double>(request.sample.numel()); Index width : request.widths) {
      parameters += (inputs + 1) * static_cast<double>(width) + inputs;
      inputs = static_cast<double>(width);
    }
    check_size(parameters);
  }

 protected:
  std::span<Layer* const> layers() const { return layers_; }

  /// What the first `depth` layers make of x.
  Tensor encode(const Tensor& x, std::size_t depth) const {
    Tensor v = clamp(affine(x.reshape({x.size(0), -1}), 1 / range_, -low_ / range_), 0, 1);
    for (Layer* layer : layers().first(depth)) v = layer->forward(v);
    return v;
  }
  Tensor in_range_of_inputs(const Tensor& v) const { return affine(v, range_, low_); }

 private:
  float low_, range_;
  std::vector<Layer*> layers_;
  std::vector<PermutationGroup> groups_;
};

/// Goes up through the layers and back down, to its input again as [rows, inputs].
template <class Layer>
class Rebuilder final : public TiedStack<Layer> {
 public:
  using Stack = TiedStack<Layer>;
  using Stack::Stack;

  static Architecture architecture(const ModelRequest& request, typename Stack::Options options) {
    if (request.options.projection > 0) {
      throw InputError("it rebuilds its input, so it cannot have a projection head");
    }
    Stack::check(request, options);
    return {.widths = request.widths, .build = [=](const Widths& widths) {
              return std::make_unique<Rebuilder>(request, widths, options);
            }};
  }

  Tensor features(const Tensor& x) override {
    const auto layers = this->layers();
    Tensor h = this->encode(x, layers.size());
    for (std::size_t i = layers.size() - 1; i > 0; --i) h = layers[i]->reverse(h);
    return h;
  }
  Tensor head(const Tensor& features) override {
    return this->in_range_of_inputs(this->layers().front()->reverse(features));
  }

  bool classifies() const override { return false; }
  Assessment assess(const Tensor& x, const Tensor& /*labels*/, const Tensor& /*correct*/) override {
    const auto layers = this->layers();
    const Tensor v = this->encode(x, 0);
    // An Rbm has no inner layers.
    if constexpr (requires { layers.front()->assess(v, layers); }) {
      return layers.front()->assess(v, layers.subspan(1));
    } else {
      return layers.front()->assess(v);
    }
  }
};

/// A classifier whose layers are first trained without labels, each on what the one before gives.
/// After them comes a Chain: any projection head, and a dense layer to the classes.
template <class Layer>
class PretrainedClassifier final : public TiedStack<Layer> {
 public:
  using Stack = TiedStack<Layer>;

  PretrainedClassifier(const ModelRequest& request, std::span<const Index> widths,
                       const typename Stack::Options& options, const Links& links)
      : Stack(request, widths, options),
        top_(this->add_module("", Chain(links, {widths.back()}, request.classes))) {}

  static Architecture architecture(const ModelRequest& request, typename Stack::Options options) {
    const Index last = request.widths.back();
    const Links links = projection_head(last, request.options.projection);
    Stack::check(request, options, count_parameters(links, {last}, request.classes));
    Widths all = request.widths;
    std::ranges::copy(widths_of(links), std::back_inserter(all));
    return {.widths = all, .build = [=](std::span<const Index> widths) {
              const std::size_t depth = request.widths.size();
              return std::make_unique<PretrainedClassifier>(request, widths.first(depth), options,
                                                            resized(links, widths.subspan(depth)));
            }};
  }

  Tensor features(const Tensor& x) override {
    return top_.features(this->encode(x, this->layers().size()));
  }
  Tensor head(const Tensor& features) override { return top_.head(features); }

  Index pretrained_layers() const override { return std::ssize(this->layers()); }
  Assessment assess_layer(Index layer, const Tensor& x) override {
    if (layer < 0 || layer >= pretrained_layers()) return Network::assess_layer(layer, x);
    Tensor v;
    {
      const NoGrad no_grad;
      v = this->encode(x, layer);
    }
    return this->layers()[layer]->assess(v);
  }

  std::vector<PermutationGroup> permutation_groups() const override {
    std::vector<PermutationGroup> groups = Stack::permutation_groups();
    groups.back().consumers.push_back({"fc1.weight", 1});
    std::ranges::copy(top_.permutation_groups(), std::back_inserter(groups));
    return groups;
  }

 private:
  Chain& top_;
};

}  // namespace fedengine::nn
