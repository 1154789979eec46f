#include <bit>

#include <fedengine/engine/replay.hpp>
#include <fedengine/engine/scoped.hpp>

namespace fedengine {

Replayer::Replayer(Device device, bool wanted) {
  if (wanted) pool_ = std::make_shared<MemoryPool>(device, /*pinned=*/true);
}

void Replayer::run(Index key, const std::function<void()>& step) {
  if (!records()) {
    step();
  } else if (const auto found = recordings_.find(key); found != recordings_.end()) {
    found->second->replay();
  } else {
    // The first run is a real one. It also leaves the blocks and plans that recording needs.
    const Device device = pool_->device();
    const Scoped temporaries(MemoryPool::current(device), pool_);
    step();
    const bool kept = pool_->bytes_in_use() != 0;
    if (kept && !device.is_host()) {
      throw std::logic_error("a step that is to be replayed kept a tensor that it created");
    }
    if (auto recording = kept ? nullptr : device.backend().record(step)) {
      recordings_.emplace(key, std::move(recording));
    } else {
      clear();
      pool_ = nullptr;
    }
  }
}

bool copy_to_front(Tensor& buffer, const Tensor& values, Device device) {
  const Index rows = values.size(0);
  const Shape row = values.shape().without(0);
  const bool fits = buffer.defined() && buffer.dtype() == values.dtype() &&
                    buffer.size(0) >= rows && buffer.shape().without(0) == row;
  if (!fits) {
    const auto room = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(rows)));
    buffer = Tensor::zeros(Shape{room} + row, device, values.dtype());
  }
  buffer.narrow(0, 0, rows).copy_from(values);
  return fits;
}

}  // namespace fedengine
