#include <fmt/format.h>

#include <cmath>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/engine/ops/noise.hpp>
#include <fedengine/kernels/random.hpp>

namespace fedengine {
namespace {

// Runs one of the kernels of kernels/random.hpp on x, off the tape.
template <class Kernel>
Tensor draw(Kernel call, const Tensor& x, const Tensor& keys, std::uint64_t stream) {
  const Device device = common_device(Kernel::name, {&x, &keys});
  const Index clients = keys.numel();
  if (clients > 1 && (x.rank() < 1 || x.size(0) % clients != 0)) {
    throw InputError(fmt::format("{}: {} clients cannot share an input of shape {}", Kernel::name,
                                 clients, x.shape().str()));
  }
  // The draws follow the order in memory, so that order is fixed: images are channels-last.
  const Shape strides =
      x.rank() == 4 ? channels_last_strides(x.shape()) : contiguous_strides(x.shape());
  const Tensor from = x.detach().with_strides(strides);
  const Tensor dense_keys = keys.contiguous();
  Tensor y = Tensor::empty(x.shape(), strides, device);
  call.clients = clients;
  call.size = x.numel() / clients;
  call.keys = dense_keys.data<std::uint64_t>();
  call.stream = stream;
  call.x = from.data();
  call.y = y.data();
  device.run(call);
  return y;
}

}  // namespace

Tensor dropout(const Tensor& x, float probability, const Tensor& keys, std::uint64_t stream) {
  if (!(probability >= 0 && probability <= 1)) {  // NOLINT(readability-simplify-boolean-expr): NaN
    throw InputError(fmt::format("dropout: wanted a probability from 0 to 1, got {}", probability));
  }
  if (probability == 0) return x;
  if (probability == 1) return 0 * x;
  const auto mask = [=](const Tensor& from) {
    return draw(kernels::Dropout{.probability = probability}, from, keys, stream);
  };
  return record("dropout", mask(x), {&x},
                [mask](const Tensor& dy, const Inputs& inputs) { inputs.add(0, mask(dy)); });
}

Tensor bernoulli(const Tensor& probabilities, const Tensor& keys, std::uint64_t stream) {
  return draw(kernels::Bernoulli{}, probabilities, keys, stream);
}

Tensor add_noise(const Tensor& x, float scale, const Tensor& keys, std::uint64_t stream) {
  if (scale < 0 || !std::isfinite(scale)) {
    throw InputError(fmt::format("add_noise: wanted a finite scale of at least 0, got {}", scale));
  }
  return record("add_noise", draw(kernels::AddNoise{.scale = scale}, x, keys, stream), {&x},
                [](const Tensor& dy, const Inputs& inputs) { inputs.add(0, dy); });
}

}  // namespace fedengine
