// A restricted Boltzmann machine, and the classifier that is pretrained as a stack of them: a deep
// belief network (Hinton, Osindero and Teh, 2006), fine-tuned by backpropagation.

#include <fedengine/nn/models/tied_stack.hpp>
#include <fedengine/nn/rbm.hpp>

namespace fedengine::nn {
namespace {

Architecture rbm(const ModelRequest& request) {
  if (request.widths.size() > 1) throw InputError("it has one hidden layer; a dbn has several");
  return Rebuilder<Rbm>::architecture(request, {request.options.gibbs_steps});
}

Architecture dbn(const ModelRequest& request) {
  return PretrainedClassifier<Rbm>::architecture(request, {request.options.gibbs_steps});
}

}  // namespace

ModelFamily belief_networks() {
  return {{"rbm", rbm, {200}, false, {"gibbs-steps"}},
          {"dbn", dbn, {200, 200}, false, {"gibbs-steps"}}};
}

}  // namespace fedengine::nn
