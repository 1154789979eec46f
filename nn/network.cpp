#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/loss.hpp>
#include <fedengine/nn/network.hpp>

namespace fedengine::nn {

Assessment Network::assess(const Tensor& x, const Tensor& labels, const Tensor& correct) {
  const Tensor z = features(x);
  return {z, cross_entropy_rows(head(z), labels, correct)};
}

Assessment Network::assess_layer(Index layer, const Tensor& /*x*/) {
  throw InputError(fmt::format("this network has no loss to pretrain layer {} with", layer));
}

}  // namespace fedengine::nn
