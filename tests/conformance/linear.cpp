#include <fmt/format.h>

#include <fedengine/tests/conformance/layer.hpp>

namespace fedengine::conformance {
namespace {

using kernels::LinearBackward;
using kernels::LinearForward;
using kernels::LinearShape;

void forward(const LinearForward& call) {
  const auto [clients, batch, inputs, outputs, relu] = call.shape;
  for (Index row = 0; row < clients * batch; ++row) {
    const Index client = row / batch;
    const float* weight = call.weight.data + client * call.weight.stride;
    for (Index o = 0; o < outputs; ++o) {
      double sum = call.bias.data != nullptr ? call.bias.data[client * call.bias.stride + o] : 0;
      for (Index i = 0; i < inputs; ++i) {
        sum += double{call.x[row * inputs + i]} * weight[o * inputs + i];
      }
      call.y[row * outputs + o] = relu && sum < 0 ? 0 : static_cast<float>(sum);
    }
  }
}

void backward(const LinearBackward& call) {
  const auto [clients, batch, inputs, outputs, relu] = call.shape;
  for (Index client = 0; client < clients; ++client) {
    const float* weight = call.weight.data + client * call.weight.stride;
    std::vector<double> d_weight(outputs * inputs);
    std::vector<double> d_bias(outputs);
    for (Index row = client * batch; row < (client + 1) * batch; ++row) {
      std::vector<double> dx(inputs);
      for (Index o = 0; o < outputs; ++o) {
        const double g = relu && call.y[row * outputs + o] <= 0 ? 0 : call.dy[row * outputs + o];
        if (g == 0) continue;
        d_bias[o] += g;
        for (Index i = 0; i < inputs; ++i) {
          dx[i] += g * weight[o * inputs + i];
          d_weight[o * inputs + i] += g * call.x[row * inputs + i];
        }
      }
      if (call.dx != nullptr) std::ranges::copy(dx, call.dx + row * inputs);
    }
    store_gradient(call.d_weight, client, d_weight);
    store_gradient(call.d_bias, client, d_bias);
  }
}

Layer draw(Trial& trial, const LinearShape& s, const Variant& variant) {
  return {trial,
          variant,
          s.clients,
          s.batch * s.inputs,
          s.outputs * s.inputs,
          s.outputs,
          s.batch * s.outputs};
}

double error(const Trial& trial, Index terms) {
  return Trial::sum_error(terms) + trial.product_error(terms);
}

void check_forward(Trial& trial, const LinearShape& shape, const Variant& variant) {
  const Layer layer = draw(trial, shape, variant);
  const auto x = trial.input("x", layer.x);
  const Weights weight = layer.place("weight", layer.weight);
  const Weights bias = layer.place("bias", layer.bias);
  const auto y = trial.output(
      "y", std::ssize(layer.dy),
      layer.within(variant.x_size * error(trial, shape.inputs), shape.batch * shape.outputs));
  trial.run(
      [&](Side on) { return LinearForward{shape, on(x), weight.on(on), bias.on(on), on(y)}; });
}

// Both sides are given the reference's y, so they agree on which units were active.
void check_backward(Trial& trial, const LinearShape& shape, const Variant& variant) {
  const Layer layer = draw(trial, shape, variant);
  std::vector<float> result(layer.dy.size());
  forward({shape,
           layer.x.data(),
           {layer.weight.data(), shape.outputs * shape.inputs},
           {},
           result.data()});

  const auto x = trial.input("x", layer.x);
  const auto y = trial.input("y", result);
  const auto dy = trial.input("dy", layer.dy);
  const double batch_error = error(trial, shape.batch);
  const Weights weight =
      layer.place("weight", layer.weight, variant.d_weight, variant.x_size * batch_error);
  const Weights bias = layer.place("bias", layer.bias, variant.d_bias, batch_error);
  const Tolerance dx_tolerance =
      layer.within(error(trial, shape.outputs), shape.batch * shape.inputs);
  const auto dx =
      variant.dx ? trial.output("dx", std::ssize(layer.x), dx_tolerance) : Array<float>();
  trial.run([&](Side on) {
    return LinearBackward{shape,  on(x),  weight.on(on),        on(y),
                          on(dy), on(dx), weight.target_on(on), bias.target_on(on)};
  });
}

}  // namespace

void add_cases(Cases& cases, const LinearShape& shape, const Variant& variant) {
  const std::string name =
      fmt::format("clients={} batch={} {}->{}{} {}", shape.clients, shape.batch, shape.inputs,
                  shape.outputs, shape.relu ? " relu" : "", variant.str());
  cases.push_back({"linear_forward/" + name, [=](Trial& t) { check_forward(t, shape, variant); }});
  cases.push_back(
      {"linear_backward/" + name, [=](Trial& t) { check_backward(t, shape, variant); }});
}

void add_linear(kernels::Backend& reference, Cases& cases) {
  reference.provide<LinearForward>(forward);
  reference.provide<LinearBackward>(backward);

  // Clients, batch, inputs, outputs.
  const std::vector<LinearShape> shapes{
      {1, 1, 1, 1},     {2, 1, 3, 17},     {3, 10, 17, 3},    {1, 3, 37, 37},   {5, 10, 4, 5},
      {4, 7, 5, 4},     {2, 9, 7, 9},      {1, 8, 8, 8},      {3, 5, 9, 7},     {2, 15, 15, 17},
      {1, 16, 16, 16},  {2, 17, 17, 15},   {1, 31, 31, 33},   {2, 32, 32, 32},  {1, 33, 33, 31},
      {1, 10, 63, 65},  {2, 64, 64, 64},   {1, 65, 65, 63},   {3, 70, 37, 10},  {1, 300, 33, 17},
      {2, 300, 70, 37}, {2, 10, 784, 10},  {1, 1, 1025, 70},  {3, 10, 120, 84}, {2, 10, 84, 10},
      {1, 10, 17, 513}, {2, 10, 512, 130}, {1, 70, 300, 129}, {2, 13, 129, 1},  {2, 11, 1, 129},
      {2, 10, 64, 600}, {1, 20, 36, 300},  {2, 40, 96, 140}};
  Index number = 0;
  for (LinearShape shape : shapes) {
    for (const bool relu : {false, true}) {
      shape.relu = relu;
      add_cases(cases, shape, variant(number++));
    }
  }
  for (Index each = 0; each < 11; ++each) {
    add_cases(cases, LinearShape{3, 10, 70, 37, true}, variant(each));
    Variant aligned = variant(each);
    aligned.misaligned = false;
    add_cases(cases, LinearShape{3, 10, 68, 36, true}, aligned);
  }
  // A ReLU leaves about half of the gradients, which is the edge of where the CPU visits only
  // those. These have more inputs than it then takes at a time.
  for (Index each = 0; each < 11; ++each)
    add_cases(cases, LinearShape{2, 9 + each, 691 + each, 5 + each, true}, variant(each));
  for (const Operand operand : {Operand::x, Operand::weight, Operand::dy}) {
    for (const bool relu : {false, true}) {
      add_cases(cases, LinearShape{2, 10, 37, 17, relu}, {.nan_in = operand});
    }
  }
}

}  // namespace fedengine::conformance
