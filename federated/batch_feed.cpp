#include <fmt/format.h>

#include <limits>
#include <numeric>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/replay.hpp>
#include <fedengine/federated/batch_feed.hpp>

namespace fedengine::federated {

using std::int32_t;

void check_visits(Index samples, Index epochs) {
  if (samples * epochs <= std::numeric_limits<int32_t>::max()) return;
  throw InputError(fmt::format("{} epochs of {} samples are too many: the limit is 2^31 in all",
                               epochs, samples));
}

BatchFeed::BatchFeed(const datasets::Dataset& data, Index capacity)
    : data_(data),
      cursors_(Tensor::empty({capacity * Index{sizeof(kernels::Cursor)}}, data.inputs.device(),
                             DType::uint8)),
      rate_(Tensor::empty({1}, data.inputs.device())) {}

bool BatchFeed::start(std::span<const Lane> lanes, const Pass& pass) {
  std::vector<int32_t> order;
  std::vector<int32_t> sample_at;
  starts_.clear();
  for (const Lane& lane : lanes) {
    const Index size = std::ssize(lane.samples);
    check_visits(std::ssize(sample_at) + size, pass.epochs);
    starts_.push_back(
        {.first = static_cast<int32_t>(order.size()),
         .samples = static_cast<int32_t>(size),
         .steps = static_cast<int32_t>(kernels::ceil_div(size, pass.batch_size) * pass.epochs),
         .step = 0,
         .key = lane.random.fork(0).key()});
    Random shuffling = lane.random.fork(1);
    for (Index epoch = 0; epoch < pass.epochs; ++epoch) {
      order.resize(order.size() + size);
      const auto visit = std::span(order).last(size);
      std::iota(visit.begin(), visit.end(), static_cast<int32_t>(sample_at.size()));
      if (pass.shuffle) shuffling.shuffle(visit);
    }
    sample_at.insert(sample_at.end(), lane.samples.begin(), lane.samples.end());
  }

  const auto cursors = std::as_bytes(std::span(starts_));
  cursors_.narrow(0, 0, std::ssize(cursors)).upload(cursors);
  rate_.fill(pass.lr);
  const auto upload = [&](Tensor& buffer, const std::vector<int32_t>& values) {
    return copy_to_front(buffer, Tensor::from(values, {std::ssize(values)}), rate_.device());
  };
  const bool same_order = upload(order_, order);
  const bool same_samples = upload(sample_at_, sample_at);
  const bool same_batch = std::exchange(batch_size_, pass.batch_size) == pass.batch_size;
  return same_order && same_samples && same_batch;
}

Index BatchFeed::clients_at(Index step) const {
  return std::ranges::partition_point(
             starts_, [step](const kernels::Cursor& cursor) { return cursor.steps > step; }) -
         starts_.begin();
}

Batch BatchFeed::next(Index clients, const Tensor& rates, Index step, bool trim) const {
  const Device device = rate_.device();
  const auto integers = [&](Index size) { return Tensor::empty({size}, device, DType::int32); };
  Tensor samples = integers(clients * batch_size_);
  Batch batch{.clients = clients,
              .labels = integers(clients * batch_size_),
              .positions = integers(clients * batch_size_),
              .rows = integers(clients),
              .counts = Tensor::empty({clients}, device),
              .keys = Tensor::empty({clients}, device, DType::int64)};
  device.run(kernels::NextBatch{.clients = clients,
                                .batch = batch_size_,
                                .cursors = reinterpret_cast<kernels::Cursor*>(cursors_.bytes()),
                                .order = order_.data<int32_t>(),
                                .sample_at = sample_at_.data<int32_t>(),
                                .label_of = data_.labels.data<int32_t>(),
                                .rate = rate_.data(),
                                .positions = batch.positions.data<int32_t>(),
                                .samples = samples.data<int32_t>(),
                                .labels = batch.labels.data<int32_t>(),
                                .rows = batch.rows.data<int32_t>(),
                                .counts = batch.counts.data(),
                                .rates = rates.data(),
                                .keys = batch.keys.data<std::uint64_t>()});

  kernels::Cursor lone = starts_.front();
  lone.step = static_cast<int32_t>(step);
  if (const Index rows = lone.rows(batch_size_); trim && clients == 1 && rows < batch_size_) {
    for (Tensor* list : {&samples, &batch.labels, &batch.positions})
      *list = list->narrow(0, 0, rows);
  }
  batch.inputs = data_.gather(samples);
  return batch;
}

}  // namespace fedengine::federated
