#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <fedengine/federated/mean.hpp>
#include <fedengine/federated/settings.hpp>
#include <fedengine/federated/trainer.hpp>

namespace fedengine::federated {

class Round;

/// Some of a round's clients, working in lockstep: one on a CPU thread, or many on a GPU. Its
/// tensors have a row for each.
class Cohort {
 public:
  /// The `size` participants from number `first` on.
  Cohort(Round& round, Trainer& trainer, Index first, Index size);

  std::span<const Index> clients() const { return clients_; }
  Index size() const { return std::ssize(clients_); }
  const Layout& layout() const { return trainer_.layout(); }
  /// [size]: value(client) for each.
  Tensor per_client(const std::function<double(Index client)>& value) const;

  /// The clients' models, [size, layout size]. They hold nothing useful until they are written.
  Tensor weights() const { return trainer_.weights(size()); }
  /// Sets weights(), and counts a model's download for each client.
  void receive(const Tensor& weights);

  void train(const LocalTraining& training);

  /// [the clients' samples, features]: what the last layer reads under the present weights(), in
  /// evaluation mode. A Batch's `positions` index it.
  Tensor features();

  /// Adds the clients' rows of `values` to a mean over the round's participants, and counts a
  /// model's upload for each.
  void send(const Tensor& values, Mean& mean, Weighting weighting);

  /// Each client's remembered row, shaped like weights(); zero if it has none.
  Tensor recall(const std::string& name) const;
  /// Has each client keep a copy of its row of `values` for later rounds.
  void remember(const std::string& name, const Tensor& values);

 private:
  std::vector<Lane> lanes(Random random) const;
  Tensor ledger(Index row) const;

  Round& round_;
  Trainer& trainer_;
  Index first_;
  std::span<const Index> clients_;
};

}  // namespace fedengine::federated
