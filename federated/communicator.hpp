#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace fedengine::federated {

/// How the processes that share an experiment reach each other. The command's is MPI, which the
/// library itself neither links nor starts. One thread at a time calls it, and each call returns
/// when its own part is done. If it cannot deliver, it ends the whole job.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// This process's number, from 0, and how many there are.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Every rank makes these calls, in the same order.
  /// The least of the ranks' values. This is where they wait for each other, perhaps for hours.
  virtual std::int64_t least(std::int64_t value) = 0;
  /// Replaces each value by its sum over the ranks.
  virtual void sum(std::span<std::int64_t> values) = 0;
  /// Replaces `bytes` by those of rank `from`.
  virtual void broadcast(std::string& bytes, int from) = 0;

  // Messages between two ranks arrive in order. A send may wait for its receive.
  virtual void send(std::string_view bytes, int to) = 0;
  virtual std::string receive(int from) = 0;
};

}  // namespace fedengine::federated
