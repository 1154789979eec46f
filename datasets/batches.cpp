#include <fmt/format.h>

#include <fedengine/datasets/batches.hpp>
#include <fedengine/datasets/dataset.hpp>
#include <fedengine/engine/error.hpp>

namespace fedengine::datasets {

Batches::Batches(const Dataset& data, const std::vector<std::int32_t>& samples, Index batch_size,
                 std::optional<Random> augment)
    : data_(std::make_shared<Dataset>(data)),
      batch_size_(std::min(batch_size, std::ssize(samples))) {
  if (batch_size < 1) {
    throw InputError(fmt::format("batches: the batch size must be positive, not {}", batch_size));
  }
  if (samples.empty()) return;
  const auto label_of = data.labels.to_vector<std::int32_t>();
  std::vector<std::int32_t> labels;
  labels.reserve(samples.size());
  for (const std::int32_t sample : samples) {
    if (sample < 0 || sample >= data.size()) {
      throw InputError(fmt::format("batches: got sample {}, of {} in all", sample, data.size()));
    }
    labels.push_back(label_of[sample]);
  }
  samples_ = Tensor::from(samples, {std::ssize(samples)}, data.inputs.device());
  labels_ = Tensor::from(labels, samples_.shape(), samples_.device());
  size_ = kernels::ceil_div(samples_.numel(), batch_size_);
  for (Index first = 0; first < samples_.numel(); first += batch_size_) {
    const Index rows = std::min(batch_size_, samples_.numel() - first);
    steps_.push_back(data.longest(std::span(samples).subspan(first, rows)));
  }
  if (!augment) return;
  data.check_augmentable();
  std::vector<std::int32_t> crops = samples;
  for (std::int32_t& sample : crops) sample = random_crop(*augment, sample);
  crops_ = Tensor::from(crops, samples_.shape(), samples_.device());
}

Batch Batches::operator[](Index index) const {
  if (index < 0 || index >= size_) {
    throw InputError(fmt::format("batches: got batch {}, of {} in all", index, size_));
  }
  const Index first = index * batch_size_;
  const Shape rows{std::min(batch_size_, samples_.numel() - first)};
  const auto part = [&](const Tensor& list) { return list.alias(rows, {1}, first); };
  return {crops_.defined() ? data_->gather_augmented(part(samples_), part(crops_))
                           : data_->gather(part(samples_), steps_[index]),
          part(labels_)};
}

}  // namespace fedengine::datasets
