#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/client_weights.hpp>
#include <fedengine/engine/ops/recurrent.hpp>
#include <fedengine/engine/ops/rows.hpp>

namespace fedengine {
namespace {

kernels::RecurrentShape checked_shape(Cell cell, const Tensor& x, const RecurrentWeights& w,
                                      const Tensor& lengths) {
  if (x.rank() != 3 || w.weight_hh.rank() < 2 || w.weight_hh.rank() > 3) {
    throw InputError(fmt::format(
        "recurrent: wanted x [rows, steps, inputs] and weight_hh [gates, hidden], got {} and {}",
        x.shape().str(), w.weight_hh.shape().str()));
  }
  check_clients("recurrent", x, w.weight_hh, {}, 2);
  const Shape cohort = w.weight_hh.shape().slice(0, w.weight_hh.rank() - 2);
  const kernels::RecurrentShape s{.clients = cohort.numel(),
                                  .batch = x.size(0) / cohort.numel(),
                                  .steps = x.size(1),
                                  .inputs = x.size(2),
                                  .hidden = w.weight_hh.size(-1),
                                  .cell = cell};
  const auto check = [](const char* name, const Tensor& tensor, const Shape& wanted) {
    if (tensor.shape() == wanted) return;
    throw InputError(fmt::format("recurrent: wanted {} of shape {}, got {}", name, wanted.str(),
                                 tensor.shape().str()));
  };
  check("weight_ih", w.weight_ih, cohort + Shape{s.gates(), s.inputs});
  check("weight_hh", w.weight_hh, cohort + Shape{s.gates(), s.hidden});
  check("bias_ih", w.bias_ih, cohort + Shape{s.gates()});
  check("bias_hh", w.bias_hh, cohort + Shape{s.gates()});
  if (lengths.defined()) check("lengths", lengths, {x.size(0)});
  return s;
}

// Made on the device, since a recorded step cannot upload.
Tensor full_lengths(const Tensor& x) {
  return read_tokens(Tensor::full(x.shape().slice(0, 2), 1, x.device())).lengths;
}

}  // namespace

Tensor recurrent(Cell cell, const Tensor& x, const RecurrentWeights& weights,
                 const Tensor& lengths) {
  const Device device = common_device("recurrent", {&x, &weights.weight_ih, &weights.weight_hh,
                                                    &weights.bias_ih, &weights.bias_hh, &lengths});
  const kernels::RecurrentShape shape = checked_shape(cell, x, weights, lengths);
  const Tensor steps = x.contiguous();
  const Tensor ends = lengths.defined() ? lengths.contiguous() : full_lengths(x);
  const kernels::RecurrentWeights<ClientWeights> w{{weights.weight_ih, {shape.inputs, 1}},
                                                   {weights.weight_hh, {shape.hidden, 1}},
                                                   {weights.bias_ih, {1}},
                                                   {weights.bias_hh, {1}}};
  const kernels::RecurrentWeights<kernels::PerClient> values{
      w.weight_ih.values(), w.weight_hh.values(), w.bias_ih.values(), w.bias_hh.values()};

  Index floats = 0;
  device.run(kernels::RecurrentMemory{shape, &floats});
  const Tensor memory = Tensor::empty({floats}, device);
  const Tensor y = Tensor::empty({x.size(0), shape.steps, shape.hidden}, device);
  device.run(kernels::RecurrentForward{shape, ends.data<std::int32_t>(), steps.data(), values,
                                       y.data(), memory.data()});

  const auto backward = [=](const Tensor& dy, const Inputs& inputs) {
    const Tensor dx = inputs.wants(0) ? Tensor::empty(steps.shape(), device) : Tensor();
    device.run(
        kernels::RecurrentBackward{shape,
                                   ends.data<std::int32_t>(),
                                   steps.data(),
                                   values,
                                   y.data(),
                                   memory.data(),
                                   dy.contiguous().data(),
                                   dx.data_or_null(),
                                   {w.weight_ih.target(inputs, 1), w.weight_hh.target(inputs, 2),
                                    w.bias_ih.target(inputs, 3), w.bias_hh.target(inputs, 4)}});
    inputs.add(0, dx);
  };
  return record("recurrent", y,
                {&steps, &w.weight_ih.tensor(), &w.weight_hh.tensor(), &w.bias_ih.tensor(),
                 &w.bias_hh.tensor()},
                backward);
}

Tensor last_step(const Tensor& x, const Tokens& tokens) {
  if (x.rank() != 3 || x.shape().slice(0, 2) != tokens.ids.shape()) {
    throw InputError(fmt::format("last_step: wanted x [rows, steps, size] for texts {}, got {}",
                                 tokens.ids.shape().str(), x.shape().str()));
  }
  const Tensor table = x.reshape({-1, x.size(2)});
  return record(
      "last_step", gather_rows(table, tokens.last), {&table},
      [shape = table.shape(), last = tokens.last](const Tensor& dy, const Inputs& inputs) {
        const Tensor dx = Tensor::zeros(shape, dy.device());
        scatter_rows(dx, last, dy);
        inputs.add(0, dx);
      });
}

}  // namespace fedengine
