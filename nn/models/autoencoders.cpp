// Plain, denoising and sparse autoencoders, whose widths lead from the input to the code, and the
// classifier that is pretrained as a stack of denoising ones (Vincent et al., 2010).

#include <fedengine/nn/autoencoder.hpp>
#include <fedengine/nn/models/tied_stack.hpp>

namespace fedengine::nn {
namespace {

Architecture plain(const ModelRequest& request) {
  return Rebuilder<Autoencoder>::architecture(request, {});
}

Architecture denoising(const ModelRequest& request) {
  return Rebuilder<Autoencoder>::architecture(request, {.corruption = request.options.corruption});
}

Architecture sparse(const ModelRequest& request) {
  return Rebuilder<Autoencoder>::architecture(
      request,
      {.sparsity = request.options.sparsity, .sparsity_weight = request.options.sparsity_weight});
}

Architecture stacked(const ModelRequest& request) {
  return PretrainedClassifier<Autoencoder>::architecture(
      request, {.corruption = request.options.corruption});
}

}  // namespace

ModelFamily autoencoders() {
  return {{"autoencoder", plain, {64}},
          {"denoising-autoencoder", denoising, {200}, false, {"corruption"}},
          {"sparse-autoencoder", sparse, {200}, false, {"sparsity", "sparsity-weight"}},
          {"stacked-autoencoder", stacked, {200, 200}, false, {"corruption"}}};
}

}  // namespace fedengine::nn
