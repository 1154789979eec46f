#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fedengine/nn/network.hpp>

namespace fedengine::nn {

/// The most parameters that a built-in model may have.
inline constexpr Index max_parameters = 1'000'000'000;

/// What a built-in model needs to know beyond the shape of a sample and the number of classes.
struct ModelOptions {
  Index projection = 0;  ///< If positive, MOON's head of that many outputs precedes the last layer.

  Index vocabulary = 0;     ///< Positive if a sample is a text: [steps] tokens below this number.
  bool next_token = false;  ///< Its label is the token that follows, and every step predicts one.

  float low = 0, high = 1;  ///< The inputs' range, for models that rebuild them.
  double corruption = 0.3;  ///< The share of its inputs that a denoising autoencoder zeroes.
  double sparsity = 0.05;   ///< The mean activation that a sparse autoencoder aims for.
  double sparsity_weight = 3;
  Index gibbs_steps = 1;  ///< The k of an RBM's CD-k.
};

/// "softmax", "mlp", "lenet", ...
std::vector<std::string> model_names();

/// The models that read an option such as "gibbs-steps"; none if it is not particular to some.
std::vector<std::string> models_reading(std::string_view option);

/// A built-in model for samples of shape `sample`. Some take their widths, as in "mlp:200:200".
/// Throws InputError if the name is unknown or the model does not fit the samples.
Architecture make_architecture(std::string_view model, const Shape& sample, Index classes,
                               const ModelOptions& options = {});

}  // namespace fedengine::nn
