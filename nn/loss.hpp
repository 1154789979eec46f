#pragma once

#include <fedengine/engine/ops/loss.hpp>

namespace fedengine::nn {

using fedengine::cosine_similarity;
using fedengine::cross_entropy;

}  // namespace fedengine::nn
