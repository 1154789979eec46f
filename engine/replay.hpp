#pragma once

#include <functional>
#include <map>
#include <memory>

#include <fedengine/engine/memory.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// Repeats steps of work as recordings: CUDA graphs on a GPU, and lists of calls on the CPU.
///
/// A replay launches the same kernels on the same addresses with the same host-side numbers. So a
/// step must not branch on data, must read whatever changes from tensors that outlive the
/// recordings, and must keep no tensor that it creates. A GPU refuses a step that keeps one, or
/// that moves data to or from the host. The CPU just stops recording.
class Replayer {
 public:
  /// Unless `wanted`, every step simply runs.
  Replayer(Device device, bool wanted);

  bool records() const { return pool_ != nullptr; }

  /// Does `step`, which must be the same work whenever `key` is the same.
  void run(Index key, const std::function<void()>& step);

  /// Forgets the recordings, because the steps or their tensors have changed.
  void clear() { recordings_.clear(); }

 private:
  // The steps' temporaries. No other tensor may be given a block that a replay will write to.
  std::shared_ptr<MemoryPool> pool_;
  std::map<Index, std::unique_ptr<kernels::Recording>> recordings_;
};

/// Copies `values` into the first rows of `buffer`, for recorded steps to read. Returns false if
/// the buffer had to be replaced by a larger one on `device`, so that such recordings are out of
/// date.
bool copy_to_front(Tensor& buffer, const Tensor& values, Device device);

}  // namespace fedengine
