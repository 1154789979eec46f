#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/loss.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/loss.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

void cross_entropy_row(const CrossEntropy& op, Index row) {
  const float* logits = op.logits + row * op.classes;
  float* gradient = op.gradient != nullptr ? op.gradient + row * op.classes : nullptr;
  const Index label = op.labels[row];
  if (label < 0 || label >= op.classes) {
    op.losses[row] = label < 0 ? 0 : NAN;
    if (gradient != nullptr) std::fill_n(gradient, op.classes, op.losses[row]);
    if (op.correct != nullptr) op.correct[row] = 0;
    return;
  }

  // Less the largest logit, no exponential can overflow.
  const Index largest = std::max_element(logits, logits + op.classes) - logits;
  float total = 0;
  for (Index c = 0; c < op.classes; ++c) {
    const float weight = std::exp(logits[c] - logits[largest]);
    total += weight;
    if (gradient != nullptr) gradient[c] = weight;
  }
  op.losses[row] = std::log(total) + (logits[largest] - logits[label]);
  if (op.correct != nullptr) op.correct[row] = largest == label && !std::isnan(total) ? 1 : 0;
  if (gradient == nullptr) return;
  for (Index c = 0; c < op.classes; ++c) gradient[c] /= total;
  gradient[label] -= 1;
}

void cross_entropy(const CrossEntropy& op) {
  parallel_ranges(op.rows, op.rows * op.classes * 16, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) cross_entropy_row(op, row);
  });
}

struct Angle {
  float a_norm;   // As it is.
  float a_floor;  // With the floor under it, as is b's.
  float b_floor;
  float cosine;
};

Angle measure_angle(const float* a, const float* b, Index size) {
  Vector aa = zero();
  Vector ab = zero();
  Vector bb = zero();
  for (Index i = 0; i < size; i += lanes) {
    const Vector u = load(a + i, size - i);
    const Vector v = load(b + i, size - i);
    aa = hn::MulAdd(u, u, aa);
    ab = hn::MulAdd(u, v, ab);
    bb = hn::MulAdd(v, v, bb);
  }
  const float a_norm = std::sqrt(sum_of(aa));
  const float a_floor = std::max(a_norm, cosine_epsilon);
  const float b_floor = std::max(std::sqrt(sum_of(bb)), cosine_epsilon);
  return {a_norm, a_floor, b_floor, sum_of(ab) / (a_floor * b_floor)};
}

void cosine_forward(const CosineForward& op) {
  for (Index row = 0; row < op.rows; ++row) {
    op.cosine[row] = measure_angle(op.a + row * op.size, op.b + row * op.size, op.size).cosine;
  }
}

void cosine_backward(const CosineBackward& op) {
  for (Index row = 0; row < op.rows; ++row) {
    const Index at = row * op.size;
    const Angle angle = measure_angle(op.a + at, op.b + at, op.size);
    const float toward = op.d_cosine[row] / (angle.a_floor * angle.b_floor);
    const float along =
        angle.a_norm == 0 ? 0 : op.d_cosine[row] * angle.cosine / angle.a_floor / angle.a_norm;
    for (Index i = at; i < at + op.size; ++i) op.da[i] = toward * op.b[i] - along * op.a[i];
  }
}

}  // namespace

void provide_loss(Backend& backend) {
  backend.provide<CrossEntropy>(cross_entropy);
  backend.provide<CosineForward>(cosine_forward);
  backend.provide<CosineBackward>(cosine_backward);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
