#include <fedengine/engine/scoped.hpp>
#include <fedengine/federated/model.hpp>

namespace fedengine::federated {

std::unique_ptr<nn::Network> build(const nn::Architecture& architecture, const nn::Widths& widths,
                                   Random random) {
  const Scoped seeded(default_random(), random);
  return architecture.build(widths);
}

Model initial_model(const nn::Architecture& architecture, const nn::Widths& widths, Random random) {
  const auto module = build(architecture, widths, random);
  return {widths, module->parameters().layout(), module->parameters().values()};
}

}  // namespace fedengine::federated
