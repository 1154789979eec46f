#include <fedengine/engine/replay.hpp>
#include <fedengine/engine/scoped.hpp>

namespace fedengine {

Replayer::Replayer(Device device, bool wanted) {
  if (wanted && !device.is_host()) pool_ = std::make_shared<MemoryPool>(device, /*pinned=*/true);
}

void Replayer::run(Index key, const std::function<void()>& step) {
  if (!records()) {
    step();
  } else if (const auto found = recordings_.find(key); found != recordings_.end()) {
    found->second->replay();
  } else {
    // The first run is a real one. It also leaves the blocks and plans that recording needs.
    const Scoped temporaries(MemoryPool::current(pool_->device()), pool_);
    step();
    if (pool_->bytes_in_use() != 0) {
      throw std::logic_error("a step that is to be replayed kept a tensor that it created");
    }
    recordings_.emplace(key, pool_->device().backend().record(step));
  }
}

}  // namespace fedengine
