#pragma once

#include <fedengine/nn/pooling.hpp>
#include <fedengine/nn/residual.hpp>
#include <fedengine/tests/federated/tasks.hpp>

// Small federated tasks whose networks normalise.
namespace fedengine::federated::testing {

/// Any layers, and then a dense one.
class Classifier final : public nn::Network {
 public:
  Classifier(nn::Sequential body, Index features, Index classes)
      : body_(add_module("body", std::move(body))),
        fc_(add_module("fc", nn::Linear(features, classes))) {}

  Tensor features(const Tensor& x) override { return body_(x); }
  Tensor head(const Tensor& features) override { return fc_(features); }
  bool is_static() const override { return body_.is_static(); }

 private:
  nn::Sequential& body_;
  nn::Linear& fc_;
};

/// 2x6x6 images in 4 classes, through residual blocks with BatchNorm (if `groups` is 0) or
/// GroupNorm, and both kinds of average pooling. The features have a BatchNorm of their own,
/// to which a batch of one gives one value a channel.
inline Task residual_task(Index groups, const std::vector<Index>& sizes = ragged_sizes()) {
  const auto build = [groups](const nn::Widths&) {
    nn::Sequential body{nn::ResidualBlock(2, 6, {.groups = groups}), nn::AvgPool2d(2),
                        nn::ResidualBlock(6, 6, {.groups = groups}), nn::GlobalAvgPool2d(),
                        nn::BatchNorm(6)};
    return std::make_unique<Classifier>(std::move(body), 6, 4);
  };
  return make_task({"residual", {}, build}, {2, 6, 6}, 4, sizes);
}

}  // namespace fedengine::federated::testing
