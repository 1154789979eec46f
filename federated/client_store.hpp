#pragma once

#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include <fedengine/federated/raw_tensor.hpp>

namespace fedengine::federated {

class SpillFile;

/// Lists of clients, in ascending order, by the name of a tensor that each has.
using ClientsByName = std::map<std::string, std::vector<Index>, std::less<>>;

/// What clients remember between trainings, by client and name. A client that has never taken part
/// costs nothing. Any thread may use it, each for its own clients.
///
/// A tensor goes to memory if the budget has room, and otherwise to disk. None is ever evicted for
/// another: clients come round in a cycle or at random, so the latest is no likelier to be next.
///
/// Among ranks, all of a client's tensors are on one of them. A cohort finds its own clients' here,
/// and the server's half of an algorithm anybody's.
class ClientStore {
 public:
  /// `budget` is in bytes, mostly of this device's memory.
  explicit ClientStore(Device device = {}, Index budget = std::numeric_limits<Index>::max());
  ~ClientStore();

  /// The folder for what is past the budget, in place of /var/tmp. $FEDENGINE_SCRATCH wins.
  void spill_into(std::filesystem::path folder);

  bool contains(Index client, std::string_view name) const;
  /// Undefined if the client has no such tensor. It may be a copy, so to change it, put() it back.
  Tensor find(Index client, std::string_view name) const;
  /// Keeps a copy.
  void put(Index client, const std::string& name, const Tensor& tensor);
  void erase(Index client, const std::string& name);

  /// For a cohort: fills in each client's row with its tensor, or else `otherwise`, or else zeros.
  /// Those that are in memory take one kernel between them.
  void find_rows(std::span<const Index> clients, std::string_view name, const Tensor& otherwise,
                 const Tensor& rows) const;
  /// The reverse.
  void put_rows(std::span<const Index> clients, const std::string& name, const Tensor& rows);

  // Of this rank's own.
  ClientsByName list() const;
  Index numbers() const;
  Index bytes_in_memory() const;
  /// Calls visit(client, name, tensor) on everything, one at a time.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [name, clients] : list()) {
      for (const Index client : clients) visit(client, name, read(*entry(client, name)));
    }
  }

  // For the current Ranks together.
  /// The rank that has each client's tensors, or -1.
  std::vector<int> holders(std::span<const Index> clients) const;
  /// Moves each client's tensors to its rank among `homes`.
  void move(std::span<const Index> clients, std::span<const int> homes);

 private:
  struct Spilled {
    TensorForm form;
    Device device;
    Index offset;
  };
  using Entry = std::variant<Tensor, Spilled>;

  std::optional<Entry> entry(Index client, std::string_view name) const;
  Tensor read(const Entry& entry) const;
  /// Makes room for a tensor like this, in place of any that has its name.
  Entry place(Index client, const std::string& name, const Tensor& like);
  /// With the lock held.
  void forget(Index client, const std::string& name);
  NamedTensors take_all(Index client);

  Index budget_;
  // Its own, so that a block that one thread gives up serves the next, on any thread.
  std::shared_ptr<MemoryPool> pool_;
  std::unique_ptr<SpillFile> file_;
  mutable std::mutex mutex_;
  std::unordered_map<Index, std::map<std::string, Entry, std::less<>>> entries_;
  Index numbers_ = 0;
  Index bytes_in_memory_ = 0;
};

}  // namespace fedengine::federated
