#pragma once

#include <functional>
#include <string>
#include <vector>

#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/engine/safetensors.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/tensors.hpp>

// What the scripts in tools/oracle/ wrote.
namespace fedengine::testing {

/// Those whose names start with `prefix`, under the rest of their names.
inline NamedTensors below(const NamedTensors& tensors, const std::string& prefix) {
  NamedTensors found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

/// The tensors below `prefix` in tests/fixtures/NAME.safetensors.
inline NamedTensors fixture_tensors(const std::string& name, const std::string& prefix = "") {
  return below(load_safetensors(FEDENGINE_FIXTURES "/" + name + ".safetensors").tensors, prefix);
}

/// Those that tools/oracle/layers.py wrote.
inline NamedTensors from_pytorch(const std::string& prefix) {
  return fixture_tensors("layers", prefix);
}

using OpOfInputs = std::function<Tensor(const std::vector<Tensor>&)>;

/// Checks that `op` takes a fixture's NAME/x0, x1, ... to its y, and its dy back to dx0, dx1, ...
inline void check_op_in(const std::string& fixture, const std::string& name, const OpOfInputs& op) {
  INFO(name);
  const NamedTensors wanted = fixture_tensors(fixture, name + "/");
  std::vector<Tensor> inputs;
  for (const auto& [key, x] : below(wanted, "x"))
    inputs.push_back(x.dtype() == DType::float32 ? x.with_grad() : x);
  const Tensor y = op(inputs);
  CHECK(difference(y, wanted.at("y")) < 1e-5);
  (y * wanted.at("dy")).backward();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    CHECK(difference(inputs[i].grad(), wanted.at("dx" + std::to_string(i))) < 1e-5);
  }
}

}  // namespace fedengine::testing
