#pragma once

#include <functional>
#include <memory>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

/// The cores that this process may use.
int available_threads();

/// A fixed number of threads, shared between whole jobs and the CPU kernels that those jobs call.
/// A kernel splits its work only while some of the threads have no job of their own. Outside any
/// pool, kernels use every core.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const;

  /// Calls `work` here, with the pool's threads at its kernels' disposal.
  void run(const std::function<void()>& work);

  /// Starts jobs 0, 1, ... in order on at most `workers` threads, and waits for them. No two jobs
  /// run at once with the same worker number. After a job throws, no more start, and the exception
  /// of the earliest job is rethrown.
  void for_each(Index jobs, int workers, const std::function<void(Index job, int worker)>& job);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace fedengine::kernels
