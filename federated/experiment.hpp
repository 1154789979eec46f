#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fedengine/federated/accountant.hpp>
#include <fedengine/federated/algorithm.hpp>
#include <fedengine/federated/federation.hpp>
#include <fedengine/federated/metrics.hpp>
#include <fedengine/federated/scoring.hpp>

namespace fedengine::federated {

/// A federated run, one round at a time:
///
///     Experiment experiment(settings, {data, partition, architecture});
///     while (!experiment.done()) show(experiment.next());
///     save_safetensors(path, {experiment.weights()});
class Experiment {
 public:
  /// Throws InputError if the settings, the task and the algorithm do not fit together. An
  /// `algorithm` of the caller's own takes the place of the one that the settings name.
  Experiment(const Settings& settings, Task task, Device device = {},
             std::unique_ptr<Algorithm> algorithm = nullptr);

  /// A sentence for each setting that is ignored.
  std::vector<std::string> notices() const { return notices_; }

  bool done() const { return std::ssize(history_) > federation_.settings().rounds; }

  /// Plays the next round, the first being round 0, which does any pretraining. Throws Diverged if
  /// training runs away. After any exception the experiment cannot go on, but model() is still the
  /// last whole round's.
  RoundMetrics next(const Progress& progress = {});

  /// The finished rounds, from round 0.
  const std::vector<RoundMetrics>& history() const { return history_; }

  /// Everything that those rounds have changed, for save_checkpoint(). The tensors are not copies,
  /// so they are valid only until the next round.
  NamedTensors state();
  /// Before any round, carries on from the state() of an experiment with the same task and
  /// settings, though it may have had fewer rounds. Throws InputError if the state cannot be that.
  void restore(const NamedTensors& state);

  const Model& model() const { return global_; }
  /// The global model on the host, under PyTorch's names.
  NamedTensors weights() const;

  /// Of the last round that was scored.
  const Scores& scores() const { return scores_; }

  /// Whether clients have models of their own.
  bool is_personalized() const { return personal_.has_value(); }
  const Algorithm& algorithm() const { return *algorithm_; }
  Federation& federation() { return federation_; }

 private:
  RoundMetrics play(const Algorithm& algorithm, Index number, Model& model,
                    const Progress& progress);
  RoundMetrics pretrain(Model& model, const Progress& progress);
  bool is_scored(Index number) const;
  void score(const Model& model, RoundMetrics& metrics);

  std::unique_ptr<Algorithm> algorithm_;
  Federation federation_;
  std::vector<std::string> notices_;
  std::optional<Names> personal_;
  Scorer scorer_;
  Scores scores_;
  std::optional<Accountant> accountant_;
  Model global_;
  std::vector<RoundMetrics> history_;
  bool broken_ = false;
};

}  // namespace fedengine::federated
