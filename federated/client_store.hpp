#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include <fedengine/engine/tensor.hpp>

namespace fedengine::federated {

/// What clients remember between trainings, by client and name. A client that has never taken part
/// costs nothing. Any thread may use it.
class ClientStore {
 public:
  /// Undefined if the client has no such tensor.
  Tensor find(Index client, std::string_view name) const {
    const std::scoped_lock lock(mutex_);
    const auto own = tensors_.find(client);
    if (own == tensors_.end()) return {};
    const auto found = own->second.find(name);
    return found == own->second.end() ? Tensor() : found->second;
  }

  /// Keeps `tensor` itself, not a copy.
  void put(Index client, const std::string& name, Tensor tensor) {
    const std::scoped_lock lock(mutex_);
    tensors_[client][name] = std::move(tensor);
  }

  void erase(Index client, const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto own = tensors_.find(client);
    if (own == tensors_.end()) return;
    own->second.erase(name);
    if (own->second.empty()) tensors_.erase(own);
  }

  /// Calls visit(client, name, tensor) on everything, in no particular order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [client, own] : tensors_) {
      for (const auto& [name, tensor] : own) visit(client, name, tensor);
    }
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<Index, NamedTensors> tensors_;
};

}  // namespace fedengine::federated
