#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/replay.hpp>
#include <fedengine/federated/batch_feed.hpp>

namespace fedengine::federated {

using std::int32_t;

Index to_even_out(Index samples, Index batch_size) {
  constexpr Index enough = 4;
  const Index last = samples % batch_size;
  const bool helps = last > 0 && 2 * last < batch_size && batch_size + last >= 2 * enough;
  return samples > batch_size && helps ? (batch_size - last) / 2 : 0;
}

void check_visits(Index visits) {
  if (visits <= std::numeric_limits<int32_t>::max()) return;
  throw InputError(fmt::format(
      "so many epochs or steps would train on {} samples at a stretch, and the limit is 2^31",
      visits));
}

BatchFeed::BatchFeed(const datasets::Dataset& data, Index capacity)
    : data_(data),
      cursors_(Tensor::empty({capacity * Index{sizeof(kernels::Cursor)}}, data.inputs.device(),
                             DType::uint8)),
      rate_(Tensor::empty({1}, data.inputs.device())) {}

// The lists that kernels::NextBatch reads.
struct BatchFeed::Route {
  std::vector<int32_t> order;
  std::vector<int32_t> sample_at;
  std::vector<int32_t> crop_at;
};

void BatchFeed::add_lane(const Lane& lane, const Pass& pass, Route& route) {
  const auto first_position = static_cast<int32_t>(route.sample_at.size());
  for (Index view = 0; view < pass.views(lane); ++view) {
    route.sample_at.insert(route.sample_at.end(), lane.samples.begin(), lane.samples.end());
    if (!pass.augment) continue;
    const Random cropping = lane.random.fork(2).fork(view);
    for (const int32_t sample : lane.samples) {
      route.crop_at.push_back(datasets::random_crop(cropping, sample));
    }
  }

  const Index epochs = pass.survey ? 1 : pass.epochs_of(lane);
  const Index size = std::ssize(lane.samples) * (pass.survey ? pass.views(lane) : 1);
  const bool cut_short = lane.steps > 0 && !pass.survey;
  starts_.push_back(
      {.first = static_cast<int32_t>(route.order.size()),
       .samples = static_cast<int32_t>(size),
       .steps = static_cast<int32_t>(cut_short ? lane.steps
                                               : kernels::ceil_div(size, pass.batch_size) * epochs),
       .step = 0,
       .key = lane.random.fork(0).key(),
       .moved = pass.survey ? 0 : lane.moved});
  Random shuffling = lane.random.fork(1);
  for (Index epoch = 0; epoch < epochs; ++epoch) {
    route.order.resize(route.order.size() + size);
    const auto visit = std::span(route.order).last(size);
    std::iota(visit.begin(), visit.end(),
              first_position + static_cast<int32_t>(pass.augment ? epoch * size : 0));
    if (pass.shuffle) shuffling.shuffle(visit);
    if (pass.survey && data_.text != nullptr) {
      std::ranges::stable_sort(visit, std::greater(), [&](int32_t position) {
        return data_.text->lengths.at(route.sample_at[position]);
      });
    }
  }
}

void BatchFeed::measure_texts(const Route& route) {
  longest_.assign(steps_from_.front(), 1);
  for (kernels::Cursor cursor : starts_) {
    for (; cursor.step < cursor.steps; ++cursor.step) {
      Index& longest = longest_.at(cursor.step);
      for (const int32_t position :
           std::span(route.order).subspan(cursor.start(batch_size_), cursor.rows(batch_size_))) {
        longest = std::max<Index>(longest, data_.text->lengths.at(route.sample_at[position]));
      }
    }
  }
}

bool BatchFeed::start(std::span<const Lane> lanes, const Pass& pass) {
  if (pass.augment) data_.check_augmentable();
  Route route;
  starts_.clear();
  for (Index visits = 0; const Lane& lane : lanes) {
    check_visits(visits += std::ssize(lane.samples) * pass.epochs_of(lane));
    add_lane(lane, pass, route);
  }
  steps_from_.assign(lanes.size() + 1, 0);
  for (auto i = std::ssize(lanes) - 1; i >= 0; --i)
    steps_from_[i] = std::max<Index>(starts_[i].steps, steps_from_[i + 1]);

  const auto cursors = std::as_bytes(std::span(starts_));
  cursors_.narrow(0, 0, std::ssize(cursors)).upload(cursors);
  rate_.fill(pass.lr);
  const auto upload = [&](Tensor& buffer, const std::vector<int32_t>& values) {
    return copy_to_front(buffer, Tensor::from(values, {std::ssize(values)}), rate_.device());
  };
  const bool same_order = upload(order_, route.order);
  const bool same_samples = upload(sample_at_, route.sample_at);
  const bool same_crops = !pass.augment || upload(crop_at_, route.crop_at);
  const bool same_kind = std::exchange(augment_, pass.augment) == pass.augment;
  const bool same_batch = std::exchange(batch_size_, pass.batch_size) == pass.batch_size;
  const decltype(read_) read{data_.inputs.bytes(), data_.labels.bytes()};
  const bool same_data = std::exchange(read_, read) == read;
  if (data_.text != nullptr) measure_texts(route);
  return same_order && same_samples && same_crops && same_kind && same_batch && same_data;
}

Index BatchFeed::clients_at(Index step) const {
  return std::ranges::partition_point(steps_from_, [step](Index steps) { return steps > step; }) -
         steps_from_.begin();
}

Index BatchFeed::rows_at(Index step) const {
  kernels::Cursor first = starts_.front();
  first.step = static_cast<int32_t>(step);
  return first.rows(batch_size_);
}

Batch BatchFeed::next(Index clients, const Tensor& rates, Index step, bool trim,
                      Index length) const {
  const Device device = rate_.device();
  const auto integers = [&](Index size) { return Tensor::empty({size}, device, DType::int32); };
  Tensor samples = integers(clients * batch_size_);
  Tensor crops = augment_ ? integers(clients * batch_size_) : Tensor();
  Batch batch{.clients = clients,
              .labels = integers(clients * batch_size_),
              .positions = integers(clients * batch_size_),
              .rows = integers(clients),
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
                                .rates = rates.data(),
                                .keys = batch.keys.data<std::uint64_t>(),
                                .crop_at = augment_ ? crop_at_.data<int32_t>() : nullptr,
                                .crops = crops.data_or_null<int32_t>()});

  if (const Index rows = rows_at(step); trim && clients == 1 && rows < batch_size_) {
    for (Tensor* list : {&samples, &batch.labels, &batch.positions, &crops}) {
      if (list->defined()) *list = list->narrow(0, 0, rows);
    }
  }
  batch.inputs = augment_ ? data_.gather_augmented(samples, crops) : data_.gather(samples, length);
  return batch;
}

}  // namespace fedengine::federated
