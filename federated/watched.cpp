#include <fedengine/federated/watched.hpp>

namespace fedengine::federated {
namespace {

class Watched final : public nn::Network {
 public:
  // The layers move here, under their own names, and the network keeps its references to them.
  Watched(std::unique_ptr<Network> network, std::function<void()> before_batch)
      : Network(std::move(*network)),
        network_(std::move(network)),
        before_batch_(std::move(before_batch)) {}

  Tensor features(const Tensor& x) override { return for_batch().features(x); }
  Tensor head(const Tensor& features) override { return network_->head(features); }
  nn::Assessment assess(const Tensor& x, const Tensor& labels, const Tensor& correct) override {
    return for_batch().assess(x, labels, correct);
  }
  nn::Assessment assess_layer(Index layer, const Tensor& x) override {
    return for_batch().assess_layer(layer, x);
  }

  bool classifies() const override { return network_->classifies(); }
  bool is_static() const override { return network_->is_static(); }
  Index pretrained_layers() const override { return network_->pretrained_layers(); }
  std::vector<nn::PermutationGroup> permutation_groups() const override {
    return network_->permutation_groups();
  }

 private:
  Network& for_batch() {
    before_batch_();
    network_->train(training());
    return *network_;
  }

  std::unique_ptr<Network> network_;
  std::function<void()> before_batch_;
};

}  // namespace

nn::Architecture watched(nn::Architecture architecture, std::function<void()> before_batch) {
  architecture.build = [build = std::move(architecture.build),
                        before_batch = std::move(before_batch)](const nn::Widths& widths) {
    return std::make_unique<Watched>(build(widths), before_batch);
  };
  return architecture;
}

}  // namespace fedengine::federated
