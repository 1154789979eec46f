#include <fedengine/kernels/cpu/targets.hpp>
#include <fedengine/kernels/fixed_point.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fedengine/kernels/cpu/fixed_point.cpp"
#include <hwy/foreach_target.h>

#include <fedengine/kernels/cpu/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace fedengine::kernels::cpu::HWY_NAMESPACE {
namespace {

void add_fixed_point(const AddFixedPoint& op) {
  const hn::ScalableTag<double> doubles;
  const hn::RebindToSigned<decltype(doubles)> longs;
  const hn::Rebind<float, decltype(doubles)> floats;
  constexpr Index step = hn::MaxLanes(doubles);
  const auto limit = hn::Set(doubles, fixed_point_limit);
  const Index size = op.size;
  std::int64_t* sum = op.sum;

  for (Index client = 0; client < op.clients; ++client) {
    const float* values = op.values.of(client);
    const auto weight = hn::Set(doubles, op.weights[client] * fixed_point_one);
    auto all_fit = hn::FirstN(doubles, step);
    for (Index i = 0; i < size; i += step) {
      const auto value = hn::PromoteTo(doubles, load_some(floats, values + i, size - i));
      const auto fits = hn::Lt(hn::Abs(value), limit);
      all_fit = hn::And(all_fit, fits);
      const auto term =
          hn::ConvertTo(longs, hn::Round(hn::IfThenElseZero(fits, hn::Mul(value, weight))));
      store_some(hn::Add(load_some(longs, sum + i, size - i), term), longs, sum + i, size - i);
    }
    if (!hn::AllTrue(doubles, all_fit)) op.faults[client] = 1;
  }
}

void merge_fixed_point(const MergeFixedPoint& op) {
  for (Index i = 0, size = op.size; i < size; ++i) op.sum[i] += op.other[i];
}

void read_fixed_point(const ReadFixedPoint& op) {
  for (Index i = 0; i < op.size; ++i) {
    op.y[i] = static_cast<float>(static_cast<double>(op.sum[i]) / fixed_point_one);
  }
}

}  // namespace

void provide_fixed_point(Backend& backend) {
  backend.provide<AddFixedPoint>(add_fixed_point);
  backend.provide<MergeFixedPoint>(merge_fixed_point);
  backend.provide<ReadFixedPoint>(read_fixed_point);
}

}  // namespace fedengine::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
