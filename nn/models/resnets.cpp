// ResNet-18 (He et al., 2016), with torchvision's layers, names and initial weights.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/pool.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/models/family.hpp>
#include <fedengine/nn/residual.hpp>

namespace fedengine::nn {
namespace {

constexpr std::array<Index, 4> stage_widths{64, 128, 256, 512};
constexpr Index stages = std::ssize(stage_widths);
constexpr Index blocks_per_stage = 2;
constexpr Index stem_kernel = 7;
constexpr double parameters_between_stem_and_head = 11'167'104;

std::string stage_name(Index stage) { return fmt::format("layer{}", stage + 1); }

class ResNet18 final : public Network {
 public:
  /// `groups` is GroupNorm's, or 0 for BatchNorm. `head` is what comes before the last layer.
  ResNet18(Index channels, Index groups, const Links& head, Index classes)
      : groups_(groups),
        conv1_(add_module("conv1", resnet_conv(channels, stage_widths.front(), stem_kernel, 2))),
        bn1_(add_module("bn1", Norm(stage_widths.front(), groups))),
        stages_(add_module("", make_stages(groups))),
        head_(add_module("", Chain(head, {stage_widths.back()}, classes, "fc"))) {}

  Tensor features(const Tensor& x) override {
    const Tensor stem = max_pool2d(bn1_.forward_then_relu(conv1_(x)), 3, 2, 1);
    return head_.features(global_avg_pool2d(stages_(stem)));
  }
  Tensor head(const Tensor& features) override { return head_.head(features); }
  bool is_static() const override { return true; }

  /// Each stage's stream, which its blocks add to, and then each block's inner channels.
  std::vector<PermutationGroup> permutation_groups() const override {
    std::vector<PermutationGroup> all;
    std::size_t stream = 0;
    const auto reads_stream = [&](const std::string& layer) {
      all[stream].consumers.push_back({layer + ".weight", 1});
    };
    for (Index stage = 0; stage < stages; ++stage) {
      const std::size_t own = all.size();
      all.push_back(empty_group(stage));
      if (stage == 0) add_producer(all[own], "conv1", "bn1");
      for (Index block = 0; block < blocks_per_stage; ++block) {
        const std::string prefix = fmt::format("{}.{}.", stage_name(stage), block);
        reads_stream(prefix + "conv1");
        add_producer(all.emplace_back(empty_group(stage)), prefix + "conv1", prefix + "bn1");
        all.back().consumers.push_back({prefix + "conv2.weight", 1});
        add_producer(all[own], prefix + "conv2", prefix + "bn2");
        if (stream == own) continue;
        reads_stream(prefix + "downsample.0");
        add_producer(all[own], prefix + "downsample.0", prefix + "downsample.1");
        stream = own;
      }
    }
    const std::vector<PermutationGroup> projection = head_.permutation_groups();
    reads_stream(projection.empty() ? "fc" : "fc1");
    for (PermutationGroup group : projection) {
      group.kind = PermutationGroup::Kind::fixed;
      group.stage = stages;
      all.push_back(std::move(group));
    }
    return all;
  }

 private:
  static Sequential make_stages(Index groups) {
    Sequential all;
    Index channels = stage_widths.front();
    for (Index stage = 0; stage < stages; ++stage) {
      Sequential& blocks = all.add(stage_name(stage), Sequential());
      const Index filters = stage_widths[stage];
      for (Index block = 0; block < blocks_per_stage; ++block) {
        blocks.add(ResidualBlock(channels, filters, {channels == filters ? 1 : 2, groups}));
        channels = filters;
      }
    }
    return all;
  }

  PermutationGroup empty_group(Index stage) const {
    return {.units = stage_widths[stage],
            .kind = PermutationGroup::Kind::fixed,
            .parts = std::max<Index>(groups_, 1),
            .stage = stage};
  }

  void add_producer(PermutationGroup& group, const std::string& conv,
                    const std::string& norm) const {
    group.producers.insert(group.producers.end(),
                           {{conv + ".weight"}, {norm + ".weight"}, {norm + ".bias"}});
    if (groups_ > 0) return;
    group.followers.insert(group.followers.end(),
                           {{norm + ".running_mean"}, {norm + ".running_var"}});
  }

  Index groups_;
  Conv2d& conv1_;
  Norm& bn1_;
  Sequential& stages_;
  Chain& head_;
};

Architecture resnet18(const ModelRequest& request, Index groups) {
  if (request.sample.rank() != 3) {
    throw InputError(fmt::format("it needs images [channels, height, width], but gets {}",
                                 request.sample.str()));
  }
  const Index channels = request.sample[0];
  const Links head = projection_head(stage_widths.back(), request.options.projection);
  check_size(static_cast<double>(channels) * stem_kernel * stem_kernel * stage_widths.front() +
             parameters_between_stem_and_head +
             count_parameters(head, {stage_widths.back()}, request.classes));

  Widths fixed;
  for (const Index width : stage_widths) fixed.insert(fixed.end(), 1 + blocks_per_stage, width);
  for (const Index width : widths_of(head)) fixed.push_back(width);
  return {.widths = fixed, .build = [=, classes = request.classes](const Widths& widths) {
            if (widths != fixed) {
              throw InputError(fmt::format("ResNet-18's widths are fixed at {}, and cannot be {}",
                                           fmt::join(fixed, ":"), fmt::join(widths, ":")));
            }
            return std::make_unique<ResNet18>(channels, groups, head, classes);
          }};
}

}  // namespace

ModelFamily resnets() {
  return {{"resnet18", [](const ModelRequest& request) { return resnet18(request, 0); }},
          {"resnet18-gn", [](const ModelRequest& request) { return resnet18(request, 2); }}};
}

}  // namespace fedengine::nn
