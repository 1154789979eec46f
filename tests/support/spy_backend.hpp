#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include <fedengine/engine/device.hpp>
#include <fedengine/engine/scoped.hpp>
#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cpu_backend.hpp>
#include <fedengine/kernels/elementwise.hpp>
#include <fedengine/kernels/functors.hpp>
#include <fedengine/kernels/linear.hpp>
#include <fedengine/kernels/loss.hpp>
#include <fedengine/kernels/matmul.hpp>
#include <fedengine/kernels/pool.hpp>
#include <fedengine/kernels/random.hpp>
#include <fedengine/kernels/reduce.hpp>

namespace fedengine::testing {

/// The CPU's kernels for training a model, behind a back end that counts what it is asked to do.
/// Unless `host`, it poses as an accelerator and records kernels with their arguments frozen.
class SpyBackend final : public kernels::HostBackend {
 public:
  /// A new one, which lasts as long as the process.
  static SpyBackend& make(bool host) {
    auto owned = std::make_unique<SpyBackend>(host);
    SpyBackend& spy = *owned;
    spy.device = Device(std::move(owned));
    return spy;
  }

  explicit SpyBackend(bool host) : HostBackend("the spy"), host_(host) {
    using namespace kernels;
    pass_on<CopyBytes, ZeroBytes, Reduce, Matmul, BatchMean, BatchMeanBackward, LinearForward,
            LinearBackward, ConvForward, ConvBackward, MaxPoolForward, MaxPoolBackward,
            CrossEntropy, Dropout>();
    for_each_functor([this]<class Functor>(Functor) { pass_on<Map<Functor>>(); });
  }

  bool is_host() const override { return host_; }

  void* allocate(std::size_t bytes) override {
    check_not_recording();
    if (bytes > memory_left) return nullptr;
    ++allocations;
    memory_left -= bytes;
    return blocks.emplace(HostBackend::allocate(bytes), bytes).first->first;
  }
  void release(void* block) noexcept override {
    memory_left += blocks.extract(block).mapped();
    HostBackend::release(block);
  }
  void upload(void* to, const void* from, std::size_t bytes) override {
    check_not_recording();
    ++transfers;
    HostBackend::upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override { upload(to, from, bytes); }

  std::unique_ptr<kernels::Recording> record(const std::function<void()>& work) override {
    auto launches = std::make_unique<Launches>();
    const Scoped recording(recording_, launches.get());
    work();
    return launches;
  }

  /// Adds more of the CPU's kernels.
  template <class... Arguments>
  void pass_on() {
    (provide<Arguments>(
         [this](const auto& call) { pass(call.name, [call] { Device::cpu().run(call); }); }),
     ...);
  }

  Device device;
  int allocations = 0;
  int transfers = 0;
  std::size_t memory_left = std::numeric_limits<std::size_t>::max();
  std::map<void*, std::size_t> blocks;     ///< The sizes of those not yet released.
  std::vector<std::string_view> launched;  ///< The kernels' names, apart from replays.

 private:
  struct Launches final : kernels::Recording {
    void replay() override {
      for (const auto& launch : list) launch();
    }
    std::vector<std::function<void()>> list;
  };

  void pass(std::string_view name, const std::function<void()>& kernel) {
    launched.push_back(name);
    if (recording_ != nullptr) {
      recording_->list.push_back(kernel);
    } else {
      kernel();
    }
  }

  void check_not_recording() const {
    if (recording_ != nullptr) throw std::logic_error("only kernels can be recorded");
  }

  bool host_;
  Launches* recording_ = nullptr;
};

}  // namespace fedengine::testing
