#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/datasets/partition.hpp>
#include <fedengine/federated/client_store.hpp>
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

  Index clients_per_round() const;
  /// The setting, or the largest client's size if that is less.
  Index batch_size() const { return batch_size_; }

  ClientStore& client_state() { return client_state_; }
  NamedTensors& server_state() { return server_state_; }

  /// How many clients train in lockstep at these widths.
  Index cohort_width(const nn::Widths& widths);

  /// Runs jobs 0, 1, ... on the workers, each with its own trainer of these widths.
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
  ClientStore client_state_;
  NamedTensors server_state_;

  kernels::ThreadPool threads_;
  // For the widths last used.
  nn::Widths widths_;
  Index cohort_width_ = 0;
  std::vector<std::unique_ptr<Trainer>> trainers_;
};

}  // namespace fedengine::federated
