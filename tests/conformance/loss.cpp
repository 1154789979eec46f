#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <fedengine/kernels/loss.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

using kernels::CosineBackward;
using kernels::CosineForward;
using kernels::CrossEntropy;

void cross_entropy(const CrossEntropy& call) {
  for (Index row = 0; row < call.rows; ++row) {
    const float* logits = call.logits + row * call.classes;
    const Index label = call.labels[row];
    const Index best = std::max_element(logits, logits + call.classes) - logits;
    double sum = 0;
    for (Index c = 0; c < call.classes; ++c) sum += std::exp(double{logits[c]} - logits[best]);
    const double log_sum = logits[best] + std::log(sum);

    const bool valid = label >= 0 && label < call.classes;
    const float otherwise = label < 0 ? 0 : not_a_number;
    call.losses[row] = valid ? static_cast<float>(log_sum - logits[label]) : otherwise;
    if (call.correct != nullptr) call.correct[row] = label == best ? 1 : 0;
    for (Index c = 0; call.gradient != nullptr && c < call.classes; ++c) {
      const double slope = std::exp(logits[c] - log_sum) - (c == label ? 1 : 0);
      call.gradient[row * call.classes + c] = valid ? static_cast<float>(slope) : otherwise;
    }
  }
}

struct Cosine {
  Cosine(const float* a, const float* b, Index size) {
    const auto dot = [size](const float* u, const float* v) {
      double sum = 0;
      for (Index i = 0; i < size; ++i) sum += double{u[i]} * v[i];
      return sum;
    };
    a_norm = std::sqrt(dot(a, a));
    a_floored = std::max<double>(a_norm, kernels::cosine_epsilon);
    b_floored = std::max<double>(std::sqrt(dot(b, b)), kernels::cosine_epsilon);
    value = dot(a, b) / (a_floored * b_floored);
  }
  double a_norm, a_floored, b_floored, value;
};

void cosine_forward(const CosineForward& call) {
  for (Index row = 0; row < call.rows; ++row) {
    const Cosine cosine(call.a + row * call.size, call.b + row * call.size, call.size);
    call.cosine[row] = static_cast<float>(cosine.value);
  }
}

void cosine_backward(const CosineBackward& call) {
  for (Index row = 0; row < call.rows; ++row) {
    const Cosine cosine(call.a + row * call.size, call.b + row * call.size, call.size);
    for (Index i = row * call.size; i < (row + 1) * call.size; ++i) {
      double slope = call.b[i] / (cosine.a_floored * cosine.b_floored);
      if (cosine.a_norm != 0)
        slope -= cosine.value * call.a[i] / (cosine.a_floored * cosine.a_norm);
      call.da[i] = static_cast<float>(call.d_cosine[row] * slope);
    }
  }
}

struct Batch {
  std::vector<float> logits;
  std::vector<std::int32_t> labels;
  float largest = 1;  ///< In size, of the finite logits.
  bool gradient = true;
  bool correct = true;
};

void check_cross_entropy(Trial& trial, const Batch& batch) {
  const Index rows = std::ssize(batch.labels);
  const Index classes = std::ssize(batch.logits) / rows;
  trial.misalign(rows % 2 == 1);
  // The logarithm of the sum is rounded at the size of the logits.
  const Tolerance tolerance{4 * roundoff * (2 * batch.largest + 8 + std::sqrt(classes))};
  const auto logits = trial.input("logits", batch.logits);
  const auto labels = trial.input("labels", batch.labels);
  const auto losses = trial.output("losses", rows, tolerance);
  const auto gradient =
      batch.gradient ? trial.output("gradient", rows * classes, tolerance) : Array<float>();
  const auto correct = batch.correct ? trial.output("correct", rows) : Array<float>();
  trial.run([&](Side on) {
    return CrossEntropy{rows,       classes,      on(logits), on(labels),
                        on(losses), on(gradient), on(correct)};
  });
}

void add_cross_entropy_cases(Cases& cases) {
  const std::vector<std::pair<Index, Index>> shapes{
      {1, 1}, {1, 10}, {10, 10}, {70, 3}, {300, 2}, {7, 16}, {17, 17}, {9, 33}, {5, 62}, {3, 1001}};
  for (const auto& shape : shapes) {
    for (const float largest : {1.0F, 8.0F, 200.0F}) {
      cases.push_back(
          {fmt::format("cross_entropy/{}x{} up to {}", shape.first, shape.second, largest),
           [=](Trial& trial) {
             const auto [rows, classes] = shape;
             // The smallest logits are whole numbers, and so tie.
             Batch batch{largest == 1 ? trial.whole(rows * classes, -1, 1)
                                      : trial.uniform(rows * classes, -largest, largest)};
             for (Index row = 0; row < rows; ++row) {
               const float* logits = &batch.logits[row * classes];
               const Index label = row % 3 == 0
                                       ? std::max_element(logits, logits + classes) - logits
                                       : trial.random().below(classes);
               batch.labels.push_back(row % 5 == 4 ? -1 : static_cast<std::int32_t>(label));
             }
             batch.largest = largest;
             batch.gradient = largest != 1;
             batch.correct = largest != 8;
             check_cross_entropy(trial, batch);
           }});
    }
  }
  cases.push_back({"cross_entropy/extremes", [](Trial& trial) {
                     check_cross_entropy(trial, {.logits = {1, not_a_number, 2,  //
                                                            1, -infinity, 2,     //
                                                            1, -infinity, 2,     //
                                                            1, not_a_number, 2,  //
                                                            -200, -200, -200,    //
                                                            1, 2, 3},
                                                 .labels = {0, 0, 1, -1, 2, 3},
                                                 .largest = 200,
                                                 .correct = false});
                   }});
}

// `scale` is the size of a's elements. One of b's rows is zero, and if there are many, one has NaN.
void check_cosine(Trial& trial, Index rows, Index size, float scale, bool backward) {
  trial.misalign(size % 2 == 1);
  std::vector<float> first = trial.uniform(rows * size, scale / 2, scale);
  for (float& value : first) value *= trial.random().below(4) == 0 ? -1 : 1;
  std::vector<float> second = trial.uniform(rows * size, -0.5F, 1);
  if (rows > 1) std::fill_n(second.begin() + size, size, 0.0F);
  if (rows > 3) second.back() = not_a_number;

  const auto a = trial.input("a", first);
  const auto b = trial.input("b", second);
  const double error = 4 * roundoff * (8 + std::sqrt(size));
  if (!backward) {
    const auto cosine = trial.output("cosine", rows, {error});
    trial.run([&](Side on) { return CosineForward{rows, size, on(a), on(b), on(cosine)}; });
    return;
  }
  const auto dy = trial.input("d_cosine", trial.uniform(rows));
  const auto da =
      trial.output("da", rows * size, {error / std::max(scale / 2, kernels::cosine_epsilon)});
  trial.run([&](Side on) { return CosineBackward{rows, size, on(a), on(b), on(dy), on(da)}; });
}

void add_cosine_cases(Cases& cases, Index rows, Index size, float scale) {
  const std::string name = fmt::format("{}x{} of size {}", rows, size, scale);
  for (const bool backward : {false, true}) {
    cases.push_back({(backward ? "cosine_backward/" : "cosine_forward/") + name,
                     [=](Trial& trial) { check_cosine(trial, rows, size, scale, backward); }});
  }
}

}  // namespace

void add_loss(kernels::Backend& reference, Cases& cases) {
  reference.provide<CrossEntropy>(cross_entropy);
  reference.provide<CosineForward>(cosine_forward);
  reference.provide<CosineBackward>(cosine_backward);

  add_cross_entropy_cases(cases);
  add_cosine_cases(cases, 1, 1, 1);
  add_cosine_cases(cases, 70, 3, 1);
  for (const Index size : {15, 16, 17, 33, 84, 513}) add_cosine_cases(cases, 10, size, 1);
  for (const float scale : {0.0F, 1e-10F, 200.0F}) add_cosine_cases(cases, 3, 37, scale);
}

}  // namespace fedengine::conformance
