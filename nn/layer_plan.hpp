#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <fedengine/engine/error.hpp>
#include <fedengine/nn/layers.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/nn/models/family.hpp>
#include <fedengine/nn/pooling.hpp>
#include <fedengine/nn/residual.hpp>

// From the layers that layer_list.cpp has checked to a network and its permutation groups. It is no
// part of the library's interface.
namespace fedengine::nn::listed {

// A layer whose type and settings are known ones, in range.
struct Layer {
  std::string type;
  std::map<std::string, double> settings;

  Index get(const std::string& name, Index usual) const {
    return settings.contains(name) ? static_cast<Index>(settings.at(name)) : usual;
  }
  double need(const std::string& name) const {
    if (!settings.contains(name)) throw InputError(fmt::format("it needs '{}'", name));
    return settings.at(name);
  }
  Index get(const std::string& name) const { return static_cast<Index>(need(name)); }
};

// Follows a sample through the layers, and notes what to build without building it.
class Plan {
 public:
  /// `widths` replace the layers' own, if there are any.
  Plan(const Shape& sample, Widths widths) : shape_(sample), widths_(std::move(widths)) {}

  void dense(const Layer& layer) { hidden_dense(layer.get("units"), layer.get("bias", 1) != 0); }

  void conv(const Layer& layer) {
    const Index kernel = layer.get("kernel");
    const Conv2dOptions options{layer.get("stride", 1), layer.get("padding", 0),
                                layer.get("bias", 1) != 0};
    if (options.padding >= kernel) throw InputError("its padding must be less than its kernel");
    const Index channels = slide(kernel, options.stride, options.padding);
    const Index filters = shape_[0] = next_width(layer.get("filters"));
    const std::string name = next_name("conv");
    reads_units(name, channels);
    makes_units(name, filters, options.bias);
    count(filters, static_cast<double>(channels) * static_cast<double>(kernel * kernel) + 1);
    add(name, [=] { return Conv2d(channels, filters, kernel, options); });
  }

  template <class Pool>
  void pool(const Layer& layer) {
    const Index kernel = layer.get("kernel", 2);
    const Index stride = layer.get("stride", kernel);
    const Index padding = layer.get("padding", 0);
    if (2 * padding > kernel) throw InputError("its padding must be at most half its kernel");
    slide(kernel, stride, padding);
    add("", [=] { return Pool(kernel, stride, padding); });
  }

  void global_pool(const Layer& layer) {
    shape_ = {slide(1, 1, 0)};
    plain<GlobalAvgPool2d>(layer);
  }

  void batch_norm(const Layer& /*layer*/) { norm(next_name("bn"), 0); }
  void group_norm(const Layer& layer) { norm(next_name("gn"), layer.get("groups")); }

  void residual(const Layer& layer) {
    const ResidualOptions options{layer.get("stride", 1), layer.get("groups", 0)};
    const Index channels = slide(3, options.stride, 1);
    const Index filters = shape_[0] = layer.get("filters", channels);
    const std::string name = next_name("block");
    const auto produces = [&](PermutationGroup& group, const char* conv, const char* norm) {
      group.producers.push_back({name + conv + ".weight"});
      normalises(&group, name + norm, options.groups);
    };

    // The width of its input decides whether a block has a shortcut, so that cannot grow either.
    if (PermutationGroup* input = stream()) input->kind = PermutationGroup::Kind::fixed;
    reads_units(name + ".conv1", channels);
    if (options.stride != 1 || filters != channels) {
      reads_units(name + ".downsample.0", channels);
      stream_ = std::ssize(groups_);
      groups_.push_back({.units = filters, .stage = stream_});
      produces(groups_.back(), ".downsample.0", ".downsample.1");
      count(filters, static_cast<double>(channels));
    }
    if (stream() != nullptr) produces(*stream(), ".conv2", ".bn2");
    groups_.push_back(
        {.units = filters, .consumers = {{name + ".conv2.weight", 1}}, .stage = stream_});
    produces(groups_.back(), ".conv1", ".bn1");
    count(filters, 9 * static_cast<double>(channels + filters));
    add(name, [=] { return ResidualBlock(channels, filters, options); });
  }

  void dropout(const Layer& layer) {
    add("", [probability = layer.need("probability")] {
      return Dropout(static_cast<float>(probability));
    });
  }

  void flatten(const Layer& layer) {
    if (shape_.rank() != 1) plain<Flatten>(layer);
    shape_ = {shape_.numel()};
  }

  template <class Plain>
  void plain(const Layer& /*layer*/) {
    add("", [] { return Plain(); });
  }

  /// The last layer, after any projection head.
  void output(const Layer& layer, Index classes, Index projection) {
    flatten(layer);
    if (projection > 0) {
      hidden_dense(shape_[0], true);
      plain<ReLU>(layer);
      hidden_dense(projection, true);
    }
    head_ = {next_name("fc"), shape_[0], classes, layer.get("bias", 1) != 0};
    reads_units(head_.name, head_.inputs);
    count(classes, static_cast<double>(head_.inputs) + 1);
  }

  const std::vector<PermutationGroup>& groups() const { return groups_; }

 private:
  friend class ListedNetwork;

  static constexpr double max_outputs = 1 << 27;  // Of one layer, for one sample.

  struct Head {
    std::string name;
    Index inputs = 0, classes = 0;
    bool bias = true;
  };

  template <class Make>
  void add(std::string name, Make make) {
    if (name.empty()) name = std::to_string(steps_.size());
    steps_.emplace_back([=](Sequential& body) { body.add(name, make()); });
  }

  std::string next_name(const char* stem) { return fmt::format("{}{}", stem, ++counts_[stem]); }
  Index next_width(Index own) const { return widths_.empty() ? own : widths_.at(groups_.size()); }

  // Notes the layer that has just made `shape_`.
  void count(Index units, double parameters_each) {
    check_size(parameters_ += static_cast<double>(units) * parameters_each);
    if (std::accumulate(shape_.begin(), shape_.end(), 1.0, std::multiplies()) > max_outputs) {
      throw InputError(fmt::format("it would make {} of each sample, past the limit of {} values",
                                   shape_.str(), max_outputs));
    }
  }

  // Moves a window over the images, and returns their channels.
  Index slide(Index kernel, Index stride, Index padding) {
    if (shape_.rank() != 3) {
      throw InputError(
          fmt::format("it needs images [channels, height, width], but gets {}", shape_.str()));
    }
    if (std::min(shape_[1], shape_[2]) + 2 * padding < kernel) {
      throw InputError(fmt::format("its {0}x{0} kernel is larger than the {1}x{2} images it gets",
                                   kernel, shape_[1], shape_[2]));
    }
    for (const int axis : {1, 2}) shape_[axis] = (shape_[axis] + 2 * padding - kernel) / stride + 1;
    return shape_[0];
  }

  void hidden_dense(Index own_units, bool bias) {
    flatten({});
    const Index units = next_width(own_units);
    const Index inputs = std::exchange(shape_[0], units);
    const std::string name = next_name("fc");
    reads_units(name, inputs);
    makes_units(name, units, bias);
    count(units, static_cast<double>(inputs) + 1);
    add(name, [=] { return Linear(inputs, units, bias); });
  }

  void norm(const std::string& name, Index groups) {
    normalises(stream(), name, groups);
    add(name, [channels = shape_[0], groups] { return Norm(channels, groups); });
  }

  // The group whose units the next layer gets. After flattening, each is a block of its inputs.
  PermutationGroup* stream() { return stream_ < 0 ? nullptr : &groups_[stream_]; }

  void reads_units(const std::string& name, Index inputs) {
    if (stream() == nullptr) return;
    stream()->consumers.push_back({name + ".weight", 1, inputs / stream()->units});
  }

  void makes_units(const std::string& name, Index units, bool bias) {
    stream_ = std::ssize(groups_);
    groups_.push_back({.units = units, .producers = {{name + ".weight"}}, .stage = stream_});
    if (bias) groups_.back().producers.push_back({name + ".bias"});
  }

  void normalises(PermutationGroup* group, const std::string& name, Index groups) {
    const Index channels = shape_[0];
    if (groups > 0 && channels % groups != 0) {
      throw InputError(
          fmt::format("its {} groups do not divide its {} channels", groups, channels));
    }
    count(channels, 2);
    if (group == nullptr) return;
    const auto along = [&](const char* tensor) {
      return UnitAxis{name + tensor, 0, channels / group->units};
    };
    group->kind = PermutationGroup::Kind::fixed;
    group->producers.insert(group->producers.end(), {along(".weight"), along(".bias")});
    if (groups == 0) {
      group->followers.insert(group->followers.end(),
                              {along(".running_mean"), along(".running_var")});
    } else {
      // Where a flattened channel straddles two groups, none can move.
      group->parts = group->units % groups == 0 ? std::lcm(group->parts, groups) : group->units;
    }
  }

  Shape shape_;
  Widths widths_;
  double parameters_ = 0;
  std::map<std::string, Index> counts_;
  std::vector<std::function<void(Sequential&)>> steps_;
  Head head_;
  std::vector<PermutationGroup> groups_;
  Index stream_ = -1;
};

class ListedNetwork final : public Network {
 public:
  explicit ListedNetwork(const Plan& plan) : groups_(plan.groups()) {
    for (const auto& step : plan.steps_) step(body_);
    const auto& [name, inputs, classes, bias] = plan.head_;
    head_ = &add_module(name, Linear(inputs, classes, bias));
  }

  Tensor features(const Tensor& x) override { return body_(x); }
  Tensor head(const Tensor& features) override { return (*head_)(features); }
  bool is_static() const override { return true; }
  std::vector<PermutationGroup> permutation_groups() const override { return groups_; }

 private:
  Sequential& body_ = add_module("", Sequential());
  Linear* head_ = nullptr;
  std::vector<PermutationGroup> groups_;
};

}  // namespace fedengine::nn::listed
