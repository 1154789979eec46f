#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <fedengine/federated/cohort.hpp>
#include <fedengine/federated/federation.hpp>
#include <fedengine/federated/metrics.hpp>

namespace fedengine::federated {

/// Called on the workers' threads, one call at a time, with the samples that the round has trained
/// on so far. It may throw to abandon the experiment.
using Progress = std::function<void(Index samples)>;

/// One round as an algorithm sees it: who takes part, a way to have them work, and what is
/// remembered. It keeps the round's accounts.
class Round {
 public:
  /// Samples the participants of round `number`, which counts from 1. Pretraining counts down from
  /// -1.
  Round(Federation& federation, Index number, Progress progress = {});

  Index number() const { return number_; }
  const Federation& federation() const { return federation_; }
  const Settings& settings() const { return federation_.settings(); }
  const Task& task() const { return federation_.task(); }
  Device device() const { return federation_.device(); }
  /// The sampled clients that report, those with the most steps first.
  std::span<const Index> participants() const { return participants_; }
  /// Their share of all the clients.
  float participation() const;
  /// A participant's weight in a mean over them.
  double share(Index client, Weighting weighting) const;
  /// A stream of this round's own.
  Random random(std::string_view purpose) const;

  /// The run's own local training, at this round's learning rate.
  LocalTraining training() const;
  /// How many steps a client takes in such a training: fewer if it straggles in this round.
  Index steps(Index client, const LocalTraining& training) const;

  /// Splits the participants into cohorts with models of these widths, and calls `work` on each.
  /// The calls may be on several threads at once.
  void for_each_cohort(const nn::Widths& widths, const std::function<void(Cohort&)>& work);

  ClientStore& client_state() { return federation_.client_state(); }
  NamedTensors& server_state() { return federation_.server_state(); }
  /// A part of that which is shaped like the model's weights, and starts at zero.
  Tensor& server_state(const std::string& name, const Model& like);

  /// Adds to the accounts this many 4-byte numbers, sent by or to one client.
  void count_upload(Index numbers) { numbers_up_ += numbers; }
  void count_download(Index numbers) { numbers_down_ += numbers; }

  /// Waits for the device. Throws Diverged if a client's loss, or something it sent, is not finite.
  void check() const;
  /// Throws Diverged, saying that this client's `what` ("loss is", "weights are") not finite.
  [[noreturn]] void diverged(Index client, std::string_view what) const;

  /// check(), and the accounts.
  RoundMetrics finish() const;

 private:
  friend class Cohort;

  double checked_loss() const;
  void count_samples(Index samples);

  Federation& federation_;
  Index number_;
  std::vector<Index> participants_;
  Index participants_samples_ = 0;
  Tensor ledger_;  // [2, participants]: sums of losses, and faults. One read fetches both.

  std::mutex progress_mutex_;
  Progress progress_;
  Index samples_ = 0;
  std::atomic<Index> numbers_up_ = 0;
  std::atomic<Index> numbers_down_ = 0;
};

}  // namespace fedengine::federated
