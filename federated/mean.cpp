#include <fmt/format.h>

#include <algorithm>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/mean.hpp>
#include <fedengine/federated/ranks.hpp>
#include <fedengine/kernels/fixed_point.hpp>

namespace fedengine::federated {
namespace {

// `own` is undefined on a rank that had no clients, and so is the result if none had any.
Tensor sum_over(Ranks& ranks, const Tensor& own) {
  if (ranks.size() == 1) return own;
  const Index size = -ranks.least(own.defined() ? -own.numel() : 0);
  if (size == 0) return {};
  const Tensor sum = Tensor::empty({size}, {}, DType::int64);
  const std::span values(sum.data<Index>(), size);
  if (own.defined()) {
    own.download(std::as_writable_bytes(values));
  } else {
    std::ranges::fill(values, 0);
  }
  ranks.sum(values);
  return sum.to(own.defined() ? own.device() : ranks.device());
}

}  // namespace

void Mean::add(const Tensor& values, const Tensor& shares, const Tensor& faults) {
  const Device device = common_device("mean", {&values, &shares, &faults});
  if (!Ranks::current()->leads()) return;  // What the server adds is added once.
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
  for (; sums_.size() > 1; sums_.pop_back()) {
    const Tensor& first = sums_.front();
    first.device().run(kernels::MergeFixedPoint{first.numel(), sums_.back().data<std::int64_t>(),
                                                first.data<std::int64_t>()});
  }
  const Tensor total = sum_over(*Ranks::current(), sums_.empty() ? Tensor() : sums_.front());
  if (!total.defined()) throw InputError("mean: nothing was added");
  const Device device = total.device();
  Tensor mean = Tensor::empty({1, total.numel()}, device);
  device.run(kernels::ReadFixedPoint{total.numel(), total.data<std::int64_t>(), mean.data()});
  return mean;
}

}  // namespace fedengine::federated
