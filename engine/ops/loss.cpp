#include <fmt/format.h>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/engine/ops/loss.hpp>
#include <fedengine/engine/ops/reduce.hpp>
#include <fedengine/kernels/loss.hpp>

namespace fedengine {
namespace {

void check_alike(const char* op, const Tensor& x, const Tensor& target) {
  common_device(op, {&x, &target});
  if (x.shape() == target.shape()) return;
  throw InputError(fmt::format("{}: wanted a target of shape {}, got {}", op, x.shape().str(),
                               target.shape().str()));
}

Tensor row_means(const Tensor& losses) { return mean(losses.reshape({losses.size(0), -1}), 1); }

Tensor squared_errors(const Tensor& x, const Tensor& target) {
  check_alike("mse_loss", x, target);
  const Tensor error = x - target;
  return error * error;
}

Tensor binary_entropies(const Tensor& x, const Tensor& target) {
  constexpr const char* op = "binary_cross_entropy";
  check_alike(op, x, target);
  const Tensor p = x.detach();
  const Tensor t = target.detach();
  const Tensor if_one = -clamp(log(p), -100, 0);
  const Tensor if_zero = -clamp(log(1 - p), -100, 0);
  return record(op, t * if_one + (1 - t) * if_zero, {&x, &target},
                [=](const Tensor& dy, const Inputs& inputs) {
                  if (inputs.wants(0)) inputs.add(0, dy * (p - t) / clamp(p * (1 - p), 1e-12F, 1));
                  if (inputs.wants(1)) inputs.add(1, dy * (if_one - if_zero));
                });
}

Tensor binary_entropies_of_logits(const Tensor& x, const Tensor& target) {
  constexpr const char* op = "binary_cross_entropy_with_logits";
  check_alike(op, x, target);
  const Tensor z = x.detach();
  const Tensor t = target.detach();
  return record(op, softplus(z) - t * z, {&x, &target},
                [=](const Tensor& dy, const Inputs& inputs) {
                  if (inputs.wants(0)) inputs.add(0, dy * (sigmoid(z) - t));
                  if (inputs.wants(1)) inputs.add(1, -dy * z);
                });
}

}  // namespace

Tensor cross_entropy_rows(const Tensor& logits, const Tensor& labels, const Tensor& correct) {
  const Device device = common_device("cross_entropy", {&logits, &labels, &correct});
  if (logits.rank() != 2 || labels.shape() != Shape{logits.size(0)}) {
    throw InputError(
        fmt::format("cross_entropy: wanted logits [rows, classes] and labels [rows], got {} and {}",
                    logits.shape().str(), labels.shape().str()));
  }
  if (correct.defined() && (correct.shape() != labels.shape() || !correct.is_contiguous())) {
    throw InputError("cross_entropy: `correct` must be contiguous and shaped like the labels");
  }
  const Tensor losses = Tensor::empty(labels.shape(), device);
  // softmax(logits) - onehot(label) falls out of the forward pass, so it is kept.
  const Tensor slopes = needs_grad({&logits}) ? Tensor::empty(logits.shape(), device) : Tensor();
  device.run(kernels::CrossEntropy{logits.size(0), logits.size(1), logits.contiguous().data(),
                                   labels.contiguous().data<std::int32_t>(), losses.data(),
                                   slopes.data_or_null(), correct.data_or_null()});
  return record("cross_entropy", losses, {&logits},
                [slopes](const Tensor& dy, const Inputs& inputs) {
                  inputs.add(0, slopes * dy.reshape({-1, 1}));
                });
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  return mean(cross_entropy_rows(logits, labels));
}

Tensor mse_loss(const Tensor& x, const Tensor& target) { return mean(squared_errors(x, target)); }

Tensor mse_loss_rows(const Tensor& x, const Tensor& target) {
  return row_means(squared_errors(x, target));
}

Tensor binary_cross_entropy(const Tensor& x, const Tensor& target) {
  return mean(binary_entropies(x, target));
}

Tensor binary_cross_entropy_rows(const Tensor& x, const Tensor& target) {
  return row_means(binary_entropies(x, target));
}

Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target) {
  return mean(binary_entropies_of_logits(x, target));
}

Tensor binary_cross_entropy_with_logits_rows(const Tensor& x, const Tensor& target) {
  return row_means(binary_entropies_of_logits(x, target));
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b) {
  const Device device = common_device("cosine_similarity", {&a, &b});
  if (a.rank() < 1 || a.shape() != b.shape()) {
    throw InputError(fmt::format("cosine_similarity: wanted two of one shape, got {} and {}",
                                 a.shape().str(), b.shape().str()));
  }
  const std::array<Tensor, 2> x{a.contiguous(), b.contiguous()};
  const Tensor y = Tensor::empty(a.shape().slice(0, a.rank() - 1), device);
  const Index rows = y.numel();
  const Index size = a.size(-1);
  device.run(kernels::CosineForward{rows, size, x[0].data(), x[1].data(), y.data()});
  return record(
      "cosine_similarity", y, {&x.front(), &x.back()}, [=](const Tensor& dy, const Inputs& inputs) {
        for (const std::size_t input : {0, 1}) {
          if (!inputs.wants(input)) continue;
          const Tensor dx = Tensor::empty(x[input].shape(), device);
          device.run(kernels::CosineBackward{rows, size, x[input].data(), x[1 - input].data(),
                                             dy.contiguous().data(), dx.data()});
          inputs.add(input, dx);
        }
      });
}

}  // namespace fedengine
