#include <fmt/format.h>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/dropout.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/kernels/random.hpp>

namespace fedengine {

Tensor dropout(const Tensor& x, float probability, const Tensor& keys, std::uint64_t stream) {
  const Device device = common_device("dropout", {&x, &keys});
  if (!(probability >= 0 && probability <= 1)) {  // NOLINT(readability-simplify-boolean-expr): NaN
    throw InputError(fmt::format("dropout: wanted a probability from 0 to 1, got {}", probability));
  }
  const Index clients = keys.numel();
  if (clients > 1 && (x.rank() < 1 || x.size(0) % clients != 0)) {
    throw InputError(fmt::format("dropout: {} clients cannot share an input of shape {}", clients,
                                 x.shape().str()));
  }
  if (probability == 0) return x;
  if (probability == 1) return 0 * x;

  // The mask follows the order in memory, so that order is fixed: images are channels-last.
  const Shape strides =
      x.rank() == 4 ? channels_last_strides(x.shape()) : contiguous_strides(x.shape());
  const auto mask = [=](const Tensor& from) {
    Tensor to = Tensor::empty(from.shape(), strides, device);
    device.run(kernels::Dropout{clients, from.numel() / clients, probability,
                                keys.contiguous().data<std::uint64_t>(), stream,
                                from.with_strides(strides).data(), to.data()});
    return to;
  };
  return record("dropout", mask(x), {&x},
                [mask](const Tensor& dy, const Inputs& inputs) { inputs.add(0, mask(dy)); });
}

}  // namespace fedengine
