#pragma once

#include <fedengine/engine/ops/loss.hpp>

namespace fedengine::nn {

using fedengine::binary_cross_entropy;
using fedengine::binary_cross_entropy_with_logits;
using fedengine::cosine_similarity;
using fedengine::cross_entropy;
using fedengine::mse_loss;

}  // namespace fedengine::nn
