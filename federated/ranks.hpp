#pragma once

#include <exception>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include <fedengine/engine/tensor.hpp>
#include <fedengine/federated/communicator.hpp>

namespace fedengine::federated {

/// The processes that do a piece of work together, as one of them sees it. Rank 0 leads.
///
/// All of them run the same code and make the same calls here. Each call begins by asking whether
/// any rank has failed, so one that throws never leaves the others waiting: they throw too.
class Ranks {
 public:
  /// One process, for which every call is trivial.
  Ranks() = default;
  /// Tensors that were on another rank's accelerator arrive on `device`.
  explicit Ranks(Communicator& communicator, Device device = {});

  /// Those that are running this thread's code: the ones in together(), or else alone().
  static Ranks*& current();
  static Ranks& alone();

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }
  Device device() const { return device_; }

  /// Outside together(): tells the other ranks what the leader does next, or waits to hear it.
  void announce(Index order);
  Index await_order();

  /// Runs `work`, with these as the current ranks. If it throws on any of them, this does on all.
  void together(const std::function<void()>& work);

  // The rest are for within together().

  /// Waits for the others, and returns the least of their values, none of which is below -2^62.
  Index least(Index value = std::numeric_limits<Index>::max());
  void sum(std::span<Index> values);
  /// Each rank's `value`.
  std::vector<Index> list(Index value);
  /// Fills in the other ranks' values, where each is zero on all ranks but at most one.
  void merge(std::span<float> values);

  /// Those of rank `from`. Tensors keep the order of their axes in memory.
  std::string broadcast(std::string text, int from = 0);
  NamedTensors broadcast(NamedTensors tensors, int from = 0);

  struct Move {
    int from, to;
  };
  /// For each move in turn, what send(its number) gives on one rank goes to receive() on another,
  /// or on the same. Only one is in memory at a time. The two functions run alone.
  void move(std::span<const Move> moves, const std::function<NamedTensors(Index)>& send,
            const std::function<void(Index, NamedTensors)>& receive);

 private:
  [[noreturn]] void fail_as(int first, const std::exception_ptr& own);

  Communicator* communicator_ = nullptr;
  Device device_;
  int rank_ = 0;
  int size_ = 1;
  std::exception_ptr failure_;  // Once every rank knows of it.
};

}  // namespace fedengine::federated
