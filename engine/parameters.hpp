#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <fedengine/engine/layout.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine {

class Parameters;

/// A tensor that is learned. Copies of a Parameter are the same parameter.
class Parameter {
 public:
  /// None, as for a layer without a bias. It converts to an undefined tensor.
  Parameter() : state_(std::make_shared<State>()) {}
  explicit Parameter(const Tensor& initial) : Parameter() { state_->tensor = initial.with_grad(); }
  /// One that a layer measures and writes itself. It is saved and averaged with the others, but it
  /// has no gradient, so no optimiser moves it.
  static Parameter statistic(const Tensor& initial) {
    Parameter made;
    *made.state_ = {.tensor = initial.detach(), .statistic = true};
    return made;
  }

  /// The current value, for use in ops. In a cohort of several it has a leading client axis.
  const Tensor& tensor() const { return state_->tensor; }
  operator const Tensor&() const { return tensor(); }  // NOLINT(google-explicit-constructor)

 private:
  friend class Parameters;
  struct State {
    Tensor tensor;
    const Parameters* owner = nullptr;
    bool statistic = false;
  };
  std::shared_ptr<State> state_;
};

using NamedParameters = std::vector<std::pair<std::string, Parameter>>;

/// A model's parameters, for each client of a cohort, as views into one buffer [clients, size]. An
/// optimiser or a federated algorithm thus works on whole models with one kernel.
class Parameters {
 public:
  /// Moves the parameters into a buffer for one client, keeping their values.
  explicit Parameters(const NamedParameters& named);
  Parameters(const Parameters&) = delete;
  Parameters& operator=(const Parameters&) = delete;

  const Layout& layout() const { return layout_; }
  Device device() const { return values_.device(); }
  /// The parameters themselves, in the order of the layout's slots.
  const std::vector<Parameter>& list() const { return list_; }

  /// Makes room for `capacity` clients on `device`, each starting with the first one's values.
  /// Optimisers that were made before must be made again.
  void move_to(Device device, Index capacity = 1);
  Index capacity() const { return values_.size(0); }

  /// From now on the model computes for its first `clients` clients only.
  void set_clients(Index clients);
  Index clients() const { return clients_; }

  /// Frozen parameters get no gradient, and optimisers leave them alone. Replaces the earlier list.
  void freeze(const std::vector<std::string>& names);

  /// [capacity, size], off the tape.
  const Tensor& values() const { return values_; }
  /// Likewise, allocated on first use. A parameter's part is valid while its grad() is defined.
  const Tensor& gradients();

  /// The first client's tensors, as views.
  NamedTensors state() const { return layout_.unpack(values_); }
  /// Gives every client these values.
  void load(const NamedTensors& tensors) { values_.copy_from(layout_.pack(tensors)); }

  /// False once another Parameters, such as an enclosing model's, has taken some of these over.
  bool owns_all() const;
  /// Takes them back, with their current values.
  void reclaim();

 private:
  void bind();

  Layout layout_;
  std::vector<Parameter> list_;
  std::vector<bool> frozen_;
  Tensor values_;
  Tensor gradients_;
  Index clients_ = 1;
};

}  // namespace fedengine
