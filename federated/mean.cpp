#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/mean.hpp>
#include <fedengine/kernels/fixed_point.hpp>

namespace fedengine::federated {

void Mean::add(const Tensor& values, const Tensor& shares, const Tensor& faults) {
  const Device device = common_device("mean", {&values, &shares, &faults});
  Tensor sum;
  if (const std::scoped_lock lock(mutex_); !sums_.empty()) {
    sum = std::move(sums_.back());
    sums_.pop_back();
  }
  if (!sum.defined()) sum = Tensor::zeros({values.size(-1)}, device, DType::int64);

  const Shape wanted{shares.numel(), sum.numel()};
  if (values.shape() != wanted || faults.numel() != shares.numel()) {
    throw InputError(
        fmt::format("mean: wanted values of shape {}, got {}", wanted.str(), values.shape().str()));
  }
  device.run(kernels::AddFixedPoint{wanted[0],
                                    wanted[1],
                                    {values.contiguous().data(), wanted[1]},
                                    shares.contiguous().data(),
                                    sum.data<std::int64_t>(),
                                    faults.data()});
  const std::scoped_lock lock(mutex_);
  sums_.push_back(sum);
}

Tensor Mean::result() {
  if (sums_.empty()) throw InputError("mean: nothing was added");
  const Tensor total = sums_.front();
  const Device device = total.device();
  for (; sums_.size() > 1; sums_.pop_back()) {
    device.run(kernels::MergeFixedPoint{total.numel(), sums_.back().data<std::int64_t>(),
                                        total.data<std::int64_t>()});
  }
  Tensor mean = Tensor::empty({1, total.numel()}, device);
  device.run(kernels::ReadFixedPoint{total.numel(), total.data<std::int64_t>(), mean.data()});
  return mean;
}

}  // namespace fedengine::federated
