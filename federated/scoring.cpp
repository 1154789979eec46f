#include <algorithm>
#include <numeric>

#include <fedengine/federated/device_rules.hpp>
#include <fedengine/federated/scoring.hpp>

namespace fedengine::federated {

Scorer::Scorer(Federation& federation)
    : federation_(federation), order_(federation.task().partition.test) {
  const datasets::Dataset& data = federation.task().data;
  if (data.text != nullptr) {
    std::ranges::stable_sort(order_, std::greater(),
                             [&](std::int32_t sample) { return data.text->lengths.at(sample); });
  }
  const auto label_of = data.labels.to_vector<std::int32_t>();
  std::vector<std::int32_t> labels;
  labels.reserve(order_.size());
  for (const std::int32_t sample : order_) labels.push_back(label_of[sample]);
  samples_ = Tensor::from(order_, {std::ssize(order_)}, federation.device());
  labels_ = Tensor::from(labels, {std::ssize(order_)}, federation.device());
}

Score Scorer::score(const Model& model) {
  const datasets::Dataset& data = federation_.data_on_device();
  const Index count = samples_.numel();
  const Index batch = scoring_batch(federation_.device());
  const Index per_job = 8 * batch;  // Enough to hide loading the weights.
  // Every sample's loss, then whether each was right, to be added up in one fixed order.
  const Tensor results = Tensor::zeros({2 * count}, federation_.device());

  const auto score_part = [&](Index job, Trainer& trainer) {
    trainer.weights(1).copy_from(model.weights);
    const Index end = std::min(count, (job + 1) * per_job);
    for (Index first = job * per_job; first < end; first += batch) {
      const Index rows = std::min(batch, end - first);
      const Tensor inputs = data.gather(samples_.narrow(0, first, rows),
                                        data.longest(std::span(order_).subspan(first, rows)));
      results.narrow(0, first, rows)
          .copy_from(trainer.score(inputs, labels_.narrow(0, first, rows),
                                   results.narrow(0, count + first, rows)));
    }
  };
  federation_.for_each(kernels::ceil_div(count, per_job), model.widths, score_part);

  const std::vector<float> values = results.to_vector();
  const auto middle = values.begin() + count;
  return {std::accumulate(values.begin(), middle, 0.0) / static_cast<double>(count),
          std::accumulate(middle, values.end(), 0.0) / static_cast<double>(count)};
}

}  // namespace fedengine::federated
