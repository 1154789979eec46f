#pragma once

#include <string>
#include <vector>

#include <fedengine/federated/model.hpp>

namespace fedengine::federated {

/// The tensors of which each client has a version of its own, under a personalised algorithm. Its
/// model is the global one with those in their places. It keeps them packed in one row, so that a
/// client costs no more than they do.
class PersonalParts {
 public:
  /// The name of that row in the client store.
  static constexpr const char* state_name = "personal";

  PersonalParts(const Model& initial, std::vector<std::string> names);

  const std::vector<std::string>& names() const { return names_; }
  /// The model's other tensors.
  const std::vector<std::string>& shared_names() const { return shared_names_; }
  Index shared_numel() const { return shared_numel_; }

  /// [1, packed size]: what a client has until it first takes part. Undefined if there are no
  /// names.
  const Tensor& initial() const { return initial_; }
  /// The parts of each row of `weights`, and the reverse.
  Tensor pack(const Tensor& weights) const;
  void unpack(const Tensor& parts, const Tensor& weights) const;
  /// Views of the tensors in one client's row.
  NamedTensors tensors(const Tensor& parts) const { return packed_.unpack(parts.reshape({1, -1})); }

 private:
  struct Run {
    Index first, size, packed;
  };
  std::vector<std::string> names_, shared_names_;
  Index shared_numel_ = 0;
  std::vector<Run> runs_;
  Layout packed_;
  Tensor initial_;
};

std::vector<std::string> all_tensors(const Layout& layout);

/// The tensors of the layers that have running statistics.
std::vector<std::string> normalisation_tensors(const Layout& layout);

/// The tensors of the last `count` layers, of which the very last is the network's head(). `sample`
/// is a batch for it.
std::vector<std::string> last_layers(nn::Network& network, const Tensor& sample, Index count);

}  // namespace fedengine::federated
