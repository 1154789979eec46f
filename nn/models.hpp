#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fedengine/nn/classifier.hpp>

namespace fedengine::nn {

/// The most parameters that a built-in model may have.
inline constexpr Index max_parameters = 1'000'000'000;

/// "softmax", "mlp", "lenet", ...
std::vector<std::string> model_names();

/// A built-in model for samples of shape `sample`. `mlp` takes its hidden widths, as "mlp:200:200".
/// A positive `projection` puts MOON's head of that many outputs before the last layer. Throws
/// InputError if the name is unknown or the model does not fit the samples.
Architecture make_architecture(std::string_view model, const Shape& sample, Index classes,
                               Index projection = 0);

}  // namespace fedengine::nn
