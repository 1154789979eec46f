#include <fedengine/kernels/cells.hpp>
#include <fedengine/kernels/cuda/linear.hpp>
#include <fedengine/kernels/cuda/recurrent_cudnn.hpp>
#include <fedengine/kernels/cuda/sweep.cuh>

// All steps at once are a dense layer's batch, which gives the inputs' share of a and every
// gradient but that of a. The rest is a sweep (sweep.cuh).
//
// The memory begins [clients, batch, steps, gates], which holds in turn the inputs' share of a, an
// LSTM's gates, and the gradient of a. An LSTM's c follows, and gives way to its gradient.
namespace fedengine::kernels::cuda {
namespace {

FEDENGINE_PORTABLE Index all_steps(const RecurrentShape& s) {
  return s.clients * s.batch * s.steps;
}

/// One unit's part of the memory at one step.
class Kept {
 public:
  __device__ Kept(const RecurrentShape& s, float* memory, const Place& place)
      : hidden_(s.hidden),
        parts_(s.cell == Cell::lstm ? 4 : 1),
        gates_(memory + place.at * s.gates() + place.unit),
        to_c_((all_steps(s) - place.at) * s.gates() + place.at * s.hidden) {}

  __device__ Quad gates() const { return load(gates_, parts_, hidden_); }
  __device__ void keep(const Quad& gates) const { store(gates_, gates, parts_, hidden_); }
  __device__ float& c(int steps_later) const { return gates_[to_c_ + steps_later * hidden_]; }

 private:
  Index hidden_, parts_;
  float* gates_;
  Index to_c_;
};

__device__ LstmCell::Gates as_gates(const Quad& q) { return {q[0], q[1], q[2], q[3]}; }
__device__ Quad as_quad(const LstmCell::Gates& gates) {
  return {{gates.i, gates.f, gates.g, gates.o}};
}

/// Multiplies h by the transpose of weight_hh.
struct Forward {
  static constexpr int source = -1;
  RecurrentForward op;

  FEDENGINE_PORTABLE int depth() const { return static_cast<int>(op.shape.hidden); }
  FEDENGINE_PORTABLE int parts() const { return op.shape.cell == Cell::lstm ? 4 : 1; }
  __device__ float weight(Index client, Index k, Index column) const {
    const Index gate = parts() == 4 ? column % 4 * depth() + column / 4 : column;
    return op.weights.weight_hh.of(client)[gate * depth() + k];
  }
  __device__ float* result(Index at) const { return op.y + at * depth(); }

  __device__ void cell(const Place& place, Quad a) const {
    const Kept kept(op.shape, op.memory, place);
    // All loads come first, so that they are on their way together.
    const Quad of_inputs = kept.gates();
    const Quad bias_ih = load(op.weights.bias_ih.of(place.client) + place.unit, parts(), depth());
    const Quad bias_hh = load(op.weights.bias_hh.of(place.client) + place.unit, parts(), depth());
    const float c_before = op.shape.cell == Cell::lstm && place.step > 0 ? kept.c(-1) : 0.0F;
    add(a, of_inputs);
    add(a, bias_ih);
    add(a, bias_hh);
    float& h = result(place.at)[place.unit];
    if (op.shape.cell == Cell::tanh) {
      h = TanhCell::forward(a[0]);
      return;
    }
    const LstmCell::Step step = LstmCell::forward(as_gates(a), c_before);
    kept.keep(as_quad(step.gates));
    kept.c(0) = step.c;
    h = step.h;
  }
  __device__ void clear(const Place& place) const { result(place.at)[place.unit] = 0; }
};

/// Multiplies the gradient of a by weight_hh.
struct Backward {
  static constexpr int source = 1;
  RecurrentBackward op;

  FEDENGINE_PORTABLE int depth() const { return static_cast<int>(op.shape.gates()); }
  FEDENGINE_PORTABLE static int parts() { return 1; }
  __device__ float weight(Index client, Index k, Index column) const {
    return op.weights.weight_hh.of(client)[k * op.shape.hidden + column];
  }
  __device__ float* result(Index at) const { return op.memory + at * depth(); }

  __device__ void cell(const Place& place, const Quad& product) const {
    const Kept kept(op.shape, op.memory, place);
    const Index at = place.at * op.shape.hidden + place.unit;
    const float dh = op.dy[at] + product[0];
    if (op.shape.cell == Cell::tanh) {
      result(place.at)[place.unit] = TanhCell::backward(op.y[at], dh);
      return;
    }
    const LstmCell::Gradients gradients = LstmCell::backward(
        as_gates(kept.gates()), place.step > 0 ? kept.c(-1) : 0.0F, tanh_of(kept.c(0)), dh,
        place.step + 1 < place.length ? kept.c(1) : 0.0F);
    kept.keep(as_quad(gradients.da));
    kept.c(0) = gradients.dc_before;
  }
  __device__ void clear(const Place& place) const { Kept(op.shape, op.memory, place).keep({}); }
};

LinearShape over_all_steps(const RecurrentShape& s, Index inputs) {
  return {s.clients, s.batch * s.steps, inputs, s.gates(), false};
}

/// `values` [clients, batch, steps, size] as each step saw them, `delay` steps late, and zero past
/// a sequence's length. It takes Scratch::first.
const float* as_seen(Context& context, const RecurrentBackward& op, const float* values, Index size,
                     Index delay) {
  float* seen = context.scratch(Scratch::first, all_steps(op.shape) * size);
  const Divisor<Index> by_steps(op.shape.steps);
  const std::int32_t* lengths = op.lengths;
  for_each(context, all_steps(op.shape), ceil_div(size, 4), [=] __device__(Index at, Index quad) {
    const auto [row, step] = by_steps.divide(at);
    const Index left = size - 4 * quad;
    const bool real = step >= delay && step < lengths[row];
    store(seen + at * size + 4 * quad,
          real ? load(values + (at - delay) * size + 4 * quad, left) : Quad{}, left);
  });
  return seen;
}

void recurrent_memory(Context& context, const RecurrentMemory& op) {
  const RecurrentShape& s = op.shape;
  *op.floats = takes_cudnn(context, s)
                   ? memory_for_cudnn(context, s)
                   : all_steps(s) * (s.gates() + (s.cell == Cell::lstm ? s.hidden : 0));
}

void recurrent_forward(Context& context, const RecurrentForward& op) {
  const RecurrentShape& s = op.shape;
  if (takes_cudnn(context, s)) return forward_by_cudnn(context, op);
  linear_forward(context, {over_all_steps(s, s.inputs), op.x, op.weights.weight_ih, {}, op.memory});
  sweep(context, Forward{op});
}

void recurrent_backward(Context& context, const RecurrentBackward& op) {
  const RecurrentShape& s = op.shape;
  if (takes_cudnn(context, s)) return backward_by_cudnn(context, op);
  sweep(context, Backward{op});
  const RecurrentWeights<GradientTarget>& d = op.d_weights;
  const float* x = d.weight_ih.data != nullptr ? as_seen(context, op, op.x, s.inputs, 0) : nullptr;
  linear_backward(context, {over_all_steps(s, s.inputs), x, op.weights.weight_ih, nullptr,
                            op.memory, op.dx, d.weight_ih, d.bias_ih});
  const float* h = d.weight_hh.data != nullptr ? as_seen(context, op, op.y, s.hidden, 1) : nullptr;
  linear_backward(context, {over_all_steps(s, s.hidden), h, op.weights.weight_hh, nullptr,
                            op.memory, nullptr, d.weight_hh, d.bias_hh});
}

}  // namespace

void provide_recurrent(Backend& backend, Context& context) {
  provide(backend, context, recurrent_memory, recurrent_forward, recurrent_backward);
}

}  // namespace fedengine::kernels::cuda
