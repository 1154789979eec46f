#include <fmt/format.h>

#include <fedengine/datasets/split.hpp>
#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/federated/device_rules.hpp>
#include <fedengine/federated/faults.hpp>
#include <fedengine/federated/federation.hpp>
#include <fedengine/federated/model.hpp>
#include <fedengine/federated/ranks.hpp>

namespace fedengine::federated {
namespace {

// Kernels trust these indices, and a caller may have filled in the task by hand.
void check_indices(const datasets::Dataset& data, const datasets::Partition& partition) {
  if (data.inputs.shape() != Shape{data.size(), data.sample_shape.numel()}) {
    throw InputError(fmt::format("the data has {} labels for samples of shape {}, but inputs of {}",
                                 data.size(), data.sample_shape.str(), data.inputs.shape().str()));
  }
  const auto check_below = [](const char* what, const std::vector<std::int32_t>& list, Index end) {
    if (list.empty()) throw InputError(fmt::format("there is no {}", what));
    const auto [low, high] = std::ranges::minmax(list);
    if (low < 0 || high >= end) {
      throw InputError(
          fmt::format("{} {} is not from 0 to {}", what, low < 0 ? low : high, end - 1));
    }
  };
  check_below("label", data.labels.to_vector<std::int32_t>(), data.classes);
  check_below("training sample", partition.samples, data.size());
  check_below("test sample", partition.test, data.size());
  if (partition.ends.empty()) throw InputError("there is no client");
  if (!partition.test_owners.empty()) {
    check_below("test sample's client", partition.test_owners, partition.clients());
    if (partition.test_owners.size() != partition.test.size()) {
      throw InputError(fmt::format("there are {} test samples, but {} owners",
                                   partition.test.size(), partition.test_owners.size()));
    }
  }
  if (!partition.names.empty() && std::ssize(partition.names) != partition.clients()) {
    throw InputError(fmt::format("there are {} clients, but {} names", partition.clients(),
                                 partition.names.size()));
  }
  if (partition.ends.back() != std::ssize(partition.samples)) {
    throw InputError(fmt::format("the clients hold {} of the {} training samples",
                                 partition.ends.back(), partition.samples.size()));
  }
  Index begin = 0;
  for (Index client = 0; client < partition.clients(); ++client) {
    const Index end = partition.ends[client];
    if (std::exchange(begin, end) >= end) {
      throw InputError(fmt::format("client {} has no training samples", partition.name_of(client)));
    }
  }
}

// Too few logits would otherwise show as a NaN loss, and be blamed on the learning rate.
void check_logits(const datasets::Dataset& data, nn::Network& model, const std::string& name) {
  const NoGrad no_grad;
  model.eval();
  const Tensor logits = model.forward(data.first_sample());
  if (logits.shape() != Shape{1, data.classes}) {
    throw InputError(fmt::format("model '{}' gives one sample {} logits, but there are {} classes",
                                 name, logits.shape().str(), data.classes));
  }
}

Settings validated(Settings settings) {
  validate(settings);
  return settings;
}

}  // namespace

Federation::Federation(Settings settings, Task task, Device device)
    : settings_(validated(std::move(settings))),
      task_(std::move(task)),
      device_(device),
      client_state_(device, state_budget(settings_, device)),
      threads_(settings_.threads > 0 ? settings_.threads : kernels::available_threads()) {
  check_indices(task_.data, task_.partition);
  if (settings_.augment) task_.data.check_augmentable();
  const auto model = build(task_.architecture, task_.architecture.widths);
  classifies_ = model->classifies();
  pretrained_layers_ = model->pretrained_layers();
  if (classifies_) check_logits(task_.data, *model, task_.architecture.name);
  const datasets::Partition& partition = task_.partition;
  if (settings_.clients_per_round > partition.clients()) {
    throw InputError(fmt::format("clients-per-round is {}, but there are only {} clients",
                                 settings_.clients_per_round, partition.clients()));
  }
  Index largest = 0;
  for (Index client = 0; client < partition.clients(); ++client) {
    largest = std::max(largest, partition.size_of(client));
  }
  batch_size_ = settings_.batch_size == 0 ? largest : std::min(settings_.batch_size, largest);
  check_visits(settings_.steps > 0 ? settings_.steps * batch_size_ : settings_.epochs * largest);

  test_owners_ = datasets::test_owners(task_.data, partition);
  faulty_ = choose_faulty(settings_, partition.clients());
  if (settings_.fault == Fault::label_flip && !faulty_.empty()) {
    if (!classifies_ || (task_.data.text != nullptr && task_.data.text->next_token)) {
      throw InputError("fault label-flip needs a model that learns from labels");
    }
    task_.data.labels = flipped_labels(task_, faulty_);
  }
  data_on_device_ = task_.data.to(device);
}

Index Federation::clients_per_round() const {
  return settings_.clients_per_round > 0 ? settings_.clients_per_round : task_.partition.clients();
}

int Federation::workers() const { return worker_count(device_, threads_.size()); }

Index Federation::cohort_width(const nn::Widths& widths) {
  if (cohort_width_ == 0 || widths != widths_) {
    trainers_.clear();
    trainers_.resize(workers());
    widths_ = widths;
    cohort_width_ = choose_cohort_width(*this, *build(task_.architecture, widths));
  }
  return cohort_width_;
}

void Federation::for_each(Index jobs, const nn::Widths& widths,
                          const std::function<void(Index, Trainer&)>& job) {
  const Index capacity = cohort_width(widths);
  const Scoped apart(Ranks::current(), &Ranks::alone());
  threads_.for_each(jobs, static_cast<int>(trainers_.size()), [&](Index index, int worker) {
    std::unique_ptr<Trainer>& trainer = trainers_[worker];
    if (trainer == nullptr) {
      trainer = std::make_unique<Trainer>(build(task_.architecture, widths), data_on_device_,
                                          capacity, settings_.before_batch);
    }
    job(index, *trainer);
  });
}

}  // namespace fedengine::federated
