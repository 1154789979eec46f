#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <fedengine/federated/accountant.hpp>
#include <fedengine/federated/algorithm.hpp>
#include <fedengine/federated/federation.hpp>
#include <fedengine/federated/metrics.hpp>
#include <fedengine/federated/ranks.hpp>
#include <fedengine/federated/scoring.hpp>

namespace fedengine::federated {

/// Tensors that are too many to hold at once, as a way to read each.
using StoredTensors = std::map<std::string, std::function<Tensor()>, std::less<>>;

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
  ~Experiment();

  /// Shares the work among processes, each of which has made the same experiment and played no
  /// round. Rank 0 calls lead(), and then uses its experiment as if it were alone. The others call
  /// follow(), which does their part until that one is destroyed. A failure on any rank is thrown
  /// on rank 0, and lead() throws InputError if their tasks or kinds of device differ.
  void lead(Communicator& communicator);
  void follow(Communicator& communicator);

  /// A sentence for each setting that is ignored.
  std::vector<std::string> notices() const { return notices_; }

  bool done() const { return std::ssize(history_) > federation_.settings().rounds; }

  /// Plays the next round, the first being round 0, which does any pretraining. Throws Diverged if
  /// training runs away. After any exception the experiment cannot go on, but model() is still the
  /// last whole round's.
  RoundMetrics next(const Progress& progress = {});

  /// The finished rounds, from round 0.
  const std::vector<RoundMetrics>& history() const { return history_; }

  /// Everything that those rounds have changed, for save_checkpoint(). The tensors may not be
  /// copies, so they are valid only until the next round.
  NamedTensors state();
  /// Before any round, carries on from the state() of an experiment with the same task and
  /// settings, though it may have had fewer rounds. Some or all of the clients' tensors may be in
  /// `clients` instead. Throws InputError if the state cannot be that.
  void restore(const NamedTensors& state, const StoredTensors& clients = {});

  // The clients' part of the state can be far larger than memory, so these take it piecemeal.
  NamedTensors state_without_clients();
  ClientsByName remembering_clients();
  /// Calls `visit` with the tensor of this name of each of `clients` in turn, who must have one.
  void read_clients(const std::string& name, std::span<const Index> clients,
                    const std::function<void(Index client, const Tensor&)>& visit);
  /// The elements of all the tensors in state().
  Index state_size();

  const Model& model() const { return global_; }
  /// The global model on the host, under PyTorch's names.
  NamedTensors weights() const;

  /// Of the last round that was scored.
  const Scores& scores() const { return scores_; }
  /// The global model's, for each test sample.
  std::vector<Prediction> predictions();

  /// Whether clients have models of their own.
  bool is_personalized() const { return personal_.has_value(); }
  const Algorithm& algorithm() const { return *algorithm_; }
  Federation& federation() { return federation_; }

 private:
  /// What a leader can have its followers do.
  enum class Order : std::uint8_t { end, next, predict, restore, list, read, count };

  /// Runs `work` on every rank, each of which has come here by the same public function.
  void together(Order order, const std::function<void()>& work);
  void join(Communicator& communicator);
  void obey(Order order);
  void check_same_on_all_ranks(const Model& model);
  void restore_server(const NamedTensors& state);
  void restore_clients(const StoredTensors& clients);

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
  Ranks ranks_;
  bool alike_ = true;  // Whether the ranks' devices round alike.
};

}  // namespace fedengine::federated
