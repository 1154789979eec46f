#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/norm.hpp>
#include <fedengine/nn/norm.hpp>

namespace fedengine::nn {
namespace {

void check_groups(Index groups, Index channels) {
  if (groups > 0 && channels % groups == 0) return;
  throw InputError(fmt::format("GroupNorm: wanted groups that divide the {} channels, got {}",
                               channels, groups));
}

}  // namespace

Norm::Norm(Index channels, Index groups)
    : groups_(groups),
      weight_(add_parameter("weight", Tensor::full({channels}, 1))),
      bias_(add_parameter("bias", Tensor::zeros({channels}))) {
  if (groups == 0) {
    running_mean_ = add_statistic("running_mean", Tensor::zeros({channels}));
    running_variance_ = add_statistic("running_var", Tensor::full({channels}, 1));
  } else {
    check_groups(groups, channels);
  }
}

Tensor Norm::apply(const Tensor& x, const Tensor& residual, bool relu) const {
  if (groups_ > 0) return group_norm(x, groups_, weight_, bias_, {residual, relu});
  const Step* step = current_step();
  const Index rows = step != nullptr ? step->batch_rows : 0;
  if (rows > 0 && x.size(0) != rows) {
    throw InputError(fmt::format(
        "BatchNorm: wanted the batch's {} rows first, to tell padding from samples, got {}; put "
        "any other axes after the channels",
        rows, x.shape().str()));
  }
  const BatchStatistics statistics{.running_mean = running_mean_,
                                   .running_variance = running_variance_,
                                   .training = training(),
                                   .rows = step != nullptr ? step->rows : Tensor()};
  return batch_norm(x, weight_, bias_, statistics, {residual, relu});
}

GroupNorm::GroupNorm(Index groups, Index channels) : Norm(channels, groups) {
  check_groups(groups, channels);  // To a Norm, no groups means BatchNorm.
}

}  // namespace fedengine::nn
