#include <fmt/format.h>

#include <fedengine/tests/conformance/layer.hpp>

namespace fedengine::conformance {
namespace {

using kernels::Matmul;

void matmul(const Matmul& call) {
  for (Index n = 0; n < call.count; ++n) {
    const float* a = call.a.data + n * call.rows * call.depth;
    const float* b = call.b.data + n * call.depth * call.columns;
    for (Index i = 0; i < call.rows; ++i) {
      for (Index j = 0; j < call.columns; ++j) {
        double sum = 0;
        for (Index k = 0; k < call.depth; ++k) {
          sum += double{a[call.a.transposed ? k * call.rows + i : i * call.depth + k]} *
                 b[call.b.transposed ? j * call.depth + k : k * call.columns + j];
        }
        call.c[(n * call.rows + i) * call.columns + j] = static_cast<float>(sum);
      }
    }
  }
}

void check(Trial& trial, Matmul call, const std::vector<float>& first_of_a = {}) {
  std::vector<float> values = trial.uniform(call.count * call.rows * call.depth);
  std::ranges::copy(first_of_a, values.begin());
  const auto a = trial.input("a", values);
  const auto b = trial.input("b", trial.uniform(call.count * call.depth * call.columns));
  const auto c = trial.output("c", call.count * call.rows * call.columns,
                              {Trial::sum_error(call.depth) + trial.product_error(call.depth)});
  trial.run([&](Side on) {
    call.a.data = on(a);
    call.b.data = on(b);
    call.c = on(c);
    return call;
  });
}

}  // namespace

void add_cases(Cases& cases, const Matmul& shape, bool misaligned) {
  cases.push_back(
      {fmt::format("matmul/count={} {}x{}{} times {}x{}{}{}", shape.count, shape.rows, shape.depth,
                   shape.a.transposed ? " transposed" : "", shape.depth, shape.columns,
                   shape.b.transposed ? " transposed" : "", misaligned ? " misaligned" : ""),
       [=](Trial& trial) {
         trial.misalign(misaligned);
         check(trial, shape);
       }});
}

void add_matmul(kernels::Backend& reference, Cases& cases) {
  reference.provide<Matmul>(matmul);

  // Count, rows, columns, depth.
  const std::vector<Matmul> shapes{{1, 1, 1, 1},    {3, 3, 17, 5},    {5, 4, 7, 9},
                                   {2, 17, 1, 37},  {1, 1, 37, 17},   {2, 15, 33, 1},
                                   {1, 16, 32, 64}, {2, 31, 65, 15},  {1, 70, 63, 33},
                                   {1, 300, 9, 8},  {1, 10, 300, 31}, {1, 7, 17, 1100}};
  Index number = 0;
  for (Matmul shape : shapes) {
    for (int transposed = 0; transposed < 4; ++transposed) {
      shape.a.transposed = transposed / 2 == 1;
      shape.b.transposed = transposed % 2 == 1;
      add_cases(cases, shape, number++ % 3 == 0);
    }
  }
  cases.push_back({"matmul/nan and infinities", [](Trial& trial) {
                     check(trial, {2, 5, 17, 3},
                           {0, not_a_number, 1, infinity, 0, 1, 1, -infinity});
                   }});
}

}  // namespace fedengine::conformance
