#pragma once

#include <fedengine/nn/network.hpp>

namespace fedengine::nn {

/// A classifier of one class, made to predict a quantity by its one logit. A sample is then the
/// model's own inputs followed by the answer, which only the loss reads. Training minimises the
/// mean of (logit - answer)^2, and the loss is reported in `unit`s: multiplied by unit^2.
Architecture for_regression(Architecture classifier, double unit = 1);

}  // namespace fedengine::nn
