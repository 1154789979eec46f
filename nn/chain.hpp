#pragma once

#include <cstdint>
#include <vector>

#include <fedengine/nn/classifier.hpp>
#include <fedengine/nn/linear.hpp>
#include <fedengine/nn/sequential.hpp>

namespace fedengine::nn {

/// One hidden layer of a Chain.
struct Link {
  enum class Kind : std::uint8_t {
    conv,        ///< Unpadded, then ReLU.
    dense,       ///< Then ReLU.
    projection,  ///< Dense, with no ReLU.
    pool,        ///< 2x2 max.
    dropout,
  };

  Kind kind;
  Index width = 0;  ///< Filters or units; 0 for the kinds that have none.
  Index kernel = 0;
  float probability = 0;
};

/// Hidden layers one after another, then a dense layer to the classes. Their tensors are named
/// conv1.weight, conv2.weight, ..., fc1.weight, ...
class Chain final : public Classifier {
 public:
  /// `sample` is [channels, height, width] for convolutions, and otherwise any shape.
  Chain(const std::vector<Link>& links, const Shape& sample, Index classes);

  Tensor features(const Tensor& x) override { return body_(x); }
  Tensor head(const Tensor& features) override { return (*head_)(features); }
  bool is_static() const override { return true; }
  std::vector<PermutationGroup> permutation_groups() const override { return groups_; }

 private:
  Sequential& body_ = add_module("", Sequential());
  Linear* head_ = nullptr;
  std::vector<PermutationGroup> groups_;
};

/// What one sample's shape is after `link`. Throws if it does not fit.
Shape shape_after(const Link& link, const Shape& shape);

}  // namespace fedengine::nn
