#include <fmt/format.h>

#include <bit>
#include <limits>
#include <numeric>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/batch_feed.hpp>

namespace fedengine::federated {
namespace {

using std::int32_t;

template <class T>
void upload_to_front(const Tensor& buffer, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  buffer.narrow(0, 0, static_cast<Index>(bytes.size() / size_of(buffer.dtype()))).upload(bytes);
}

// Returns whether `buffer` was large enough to stay where it is.
bool upload_growing(Tensor& buffer, const std::vector<int32_t>& values, Device device) {
  const bool fits = buffer.defined() && buffer.numel() >= std::ssize(values);
  if (!fits) {
    buffer =
        Tensor::empty({static_cast<Index>(std::bit_ceil(values.size()))}, device, DType::int32);
  }
  upload_to_front(buffer, values);
  return fits;
}

}  // namespace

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
    if (std::ssize(order) + size * pass.epochs > std::numeric_limits<int32_t>::max()) {
      throw InputError(fmt::format(
          "{} epochs are too many: a cohort can visit 2^31 samples at a time", pass.epochs));
    }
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

  upload_to_front(cursors_, starts_);
  rate_.fill(pass.lr);
  const bool same_order = upload_growing(order_, order, rate_.device());
  const bool same_samples = upload_growing(sample_at_, sample_at, rate_.device());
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
