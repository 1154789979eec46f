#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/datasets/partition.hpp>
#include <fedengine/federated/client_store.hpp>
#include <fedengine/federated/personal.hpp>
#include <fedengine/federated/settings.hpp>
#include <fedengine/federated/trainer.hpp>
#include <fedengine/kernels/threads.hpp>

namespace fedengine::federated {

/// What an experiment trains, and on which data. The data set is on the host.
struct Task {
  datasets::Dataset data;
  datasets::Partition partition;
  nn::Architecture architecture;
};

/// The parts of an experiment that last from round to round: the data on the device, the workers
/// and their copies of the model, and what the server and the clients remember.
class Federation {
 public:
  /// Throws InputError if the settings and the task do not fit together.
  Federation(Settings settings, Task task, Device device);
  Federation(const Federation&) = delete;
  Federation& operator=(const Federation&) = delete;

  const Settings& settings() const { return settings_; }
  const Task& task() const { return task_; }
  Device device() const { return device_; }
  const datasets::Dataset& data_on_device() const { return data_on_device_; }
  /// The root of every random stream.
  Random random() const { return Random(settings_.seed); }

  // What the task's nn::Network says of itself.
  bool classifies() const { return classifies_; }
  Index pretrained_layers() const { return pretrained_layers_; }
  /// Of all those layers together; none if initial weights are given.
  Index pretraining_rounds() const {
    return settings_.initial_weights.empty() ? pretrained_layers_ * settings_.pretrain_epochs : 0;
  }

  Index clients_per_round() const;
  /// Their share of all the clients.
  double sampling_rate() const {
    return static_cast<double>(clients_per_round()) /
           static_cast<double>(task_.partition.clients());
  }
  bool is_faulty(Index client) const { return std::ranges::binary_search(faulty_, client); }
  /// The client of each of the partition's test samples, or -1.
  const std::vector<std::int32_t>& test_owners() const { return test_owners_; }
  /// The setting, or the largest client's size if that is less.
  Index batch_size() const { return batch_size_; }
  /// In an epoch.
  Index batches_of(Index client) const {
    return kernels::ceil_div(task_.partition.size_of(client), batch_size_);
  }

  /// Null unless the algorithm is personalised.
  const PersonalParts* personal() const { return personal_ ? &*personal_ : nullptr; }
  void personalize(PersonalParts parts) { personal_ = std::move(parts); }

  ClientStore& client_state() { return client_state_; }
  NamedTensors& server_state() { return server_state_; }

  /// How many cohorts train at once.
  int workers() const;
  /// How many clients train in lockstep at these widths.
  Index cohort_width(const nn::Widths& widths);

  /// Runs jobs 0, 1, ... on this rank's workers, each with its own trainer of these widths.
  void for_each(Index jobs, const nn::Widths& widths,
                const std::function<void(Index job, Trainer& trainer)>& job);

  /// Runs `work` here, with the run's threads for its kernels.
  void run(const std::function<void()>& work) { threads_.run(work); }

 private:
  Settings settings_;
  Task task_;
  Device device_;
  datasets::Dataset data_on_device_;
  Index batch_size_ = 1;
  bool classifies_ = true;
  Index pretrained_layers_ = 0;
  std::vector<Index> faulty_;
  std::vector<std::int32_t> test_owners_;
  std::optional<PersonalParts> personal_;
  ClientStore client_state_;
  NamedTensors server_state_;

  kernels::ThreadPool threads_;
  // For the widths last used.
  nn::Widths widths_;
  Index cohort_width_ = 0;
  std::vector<std::unique_ptr<Trainer>> trainers_;
};

}  // namespace fedengine::federated
