#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <fedengine/engine/extent.hpp>
#include <fedengine/engine/scoped.hpp>
#include <fedengine/engine/tensor.hpp>

// Reverse-mode differentiation on a tape. An op computes its result, then records how to turn the
// gradient of that result into gradients of its inputs. Yours can do the same:
//
//     Tensor square(const Tensor& x) {
//       const Tensor y = x.detach() * x.detach();
//       return record("square", y, {&x}, [x](const Tensor& dy, const Inputs& inputs) {
//         inputs.add(0, 2 * x * dy);
//       });
//     }
namespace fedengine {

class Inputs;
using Backward = std::function<void(const Tensor& gradient, const Inputs& inputs)>;

/// A weight's gradient that has not been multiplied out. A dense layer's is the product of two thin
/// matrices, and an optimiser can clip and apply it for far less than it costs to store it.
struct DeferredGradient {
  std::function<Tensor()> squared_norms;  ///< [clients, 1]
  /// weight += scale[client] * gradient
  std::function<void(const Tensor& scale)> add_to_weight;
};

/// A tensor's place on the tape. A leaf, such as a weight, was computed by no op.
struct Node {
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  bool is_leaf() const { return value.defined(); }

  const char* op = "leaf";
  Shape shape;
  std::vector<std::shared_ptr<Node>> inputs;  ///< Null for those that want no gradient.
  std::vector<Extent> constants;              ///< The memory of those.
  Backward backward;
  Tensor gradient;  ///< The sum of what has arrived; undefined until some does.
  int waiting = 0;  ///< During backward(): the uses whose share has yet to arrive.
  int uses = 0;     ///< During backward(): all of them.

  // For leaves alone.
  Tensor value;
  Tensor buffer;         ///< Where the gradient is kept, laid out like the value.
  bool aliased = false;  ///< Some op may read the value without the tape knowing.

  // What Optimizer::minimize() lets a leaf's only user do instead of storing its gradient.
  Index clients = 0;  ///< The user must take the value to be this many clients'.
  Tensor step;        ///< If set: add step[client] * gradient to the value.
  bool may_defer = false;
  std::optional<DeferredGradient> deferred;
};

/// Where a kernel is to put an input's gradient g:
/// tensor = (accumulate ? tensor : 0) + (scale ? scale[client] : 1) * g.
struct Destination {
  Tensor tensor;  ///< Undefined if the gradient is not wanted.
  Tensor scale;
  bool accumulate = false;
};

/// What an op's backward function hands its results to. Inputs are numbered as given to record().
class Inputs {
 public:
  explicit Inputs(const Node& node) : node_(node) {}

  bool wants(std::size_t input) const { return node_.inputs.at(input) != nullptr; }

  /// Adds to an input's gradient, if that is wanted. The shapes must be equal.
  void add(std::size_t input, const Tensor& gradient) const;

  /// For a kernel that writes a weight's gradient where it belongs, laid out like `weight`. That
  /// may be the weight itself (see Node::step), so the op must not read the weight afterwards.
  /// `clients` is how many the kernel takes the weight to belong to.
  Destination destination(std::size_t input, const Tensor& weight, Index clients) const;

  /// Whether a weight's gradient may be handed to defer() instead.
  bool can_defer(std::size_t input, Index clients) const {
    const Node* leaf = node_.inputs.at(input).get();
    return leaf != nullptr && leaf->may_defer && leaf->uses == 1 && leaf->clients == clients;
  }
  void defer(std::size_t input, DeferredGradient gradient) const {
    node_.inputs[input]->deferred = std::move(gradient);
  }

 private:
  const Node& node_;
};

/// Whether this thread's ops are being recorded.
bool& grad_enabled();

/// Nothing is recorded while one of these lives.
class NoGrad : Scoped<bool> {
 public:
  NoGrad() : Scoped(grad_enabled(), false) {}
};

/// Whether an op on these inputs would be recorded.
bool needs_grad(std::initializer_list<const Tensor*> inputs);

/// The part of record() that does not depend on the closure's type.
void put_on_tape(const char* op, Tensor& result, std::initializer_list<const Tensor*> inputs,
                 Backward backward);

/// Returns `result`, put on the tape if any of `inputs` is on it. `backward` runs with recording
/// off, and need not call `inputs.add` for an input whose gradient is zero.
template <class Closure>
Tensor record(const char* op, Tensor result, std::initializer_list<const Tensor*> inputs,
              Closure&& backward) {
  if (needs_grad(inputs)) put_on_tape(op, result, inputs, std::forward<Closure>(backward));
  return result;
}

}  // namespace fedengine
