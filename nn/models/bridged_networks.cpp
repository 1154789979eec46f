// Networks of tanh units whose layers also read the inputs and all earlier layers, and the plain
// one to compare them with.

#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/nn/models/family.hpp>
#include <fedengine/nn/tanh_network.hpp>

namespace fedengine::nn {
namespace {

// Bridges grow as the square of the depth, however narrow the layers are.
void check_depth(Index layers) {
  constexpr Index most = 500;
  if (layers <= most) return;
  throw InputError(
      fmt::format("it would have {} hidden layers, and the limit is {}", layers, most));
}

Architecture tanh_network(const ModelRequest& request, const Widths& hidden,
                          Connections connections) {
  if (request.options.projection > 0) throw InputError("it cannot take a projection head");
  const Index inputs = request.sample.numel();
  const Index classes = request.classes;
  check_depth(std::ssize(hidden));
  check_size(TanhNetwork::count_parameters(inputs, hidden, classes, connections));
  return {.widths = hidden, .build = [=](const Widths& widths) {
            return std::make_unique<TanhNetwork>(inputs, widths, classes, connections);
          }};
}

Architecture tanh_mlp(const ModelRequest& request) {
  return tanh_network(request, request.widths, Connections::adjacent);
}

Architecture bmlp(const ModelRequest& request) {
  return tanh_network(request, request.widths, Connections::bridged);
}

Architecture cascade(const ModelRequest& request) {
  if (request.widths.size() != 1) {
    throw InputError("it takes one number, of hidden neurons, as in cascade:8");
  }
  const Index neurons = request.widths.front();
  check_depth(neurons);
  return tanh_network(request, Widths(neurons, 1), Connections::bridged);
}

}  // namespace

ModelFamily bridged_networks() {
  return {
      {"tanh-mlp", tanh_mlp, {200, 200}}, {"bmlp", bmlp, {200, 200}}, {"cascade", cascade, {8}}};
}

}  // namespace fedengine::nn
