#pragma once

#include <functional>
#include <mutex>

// One client's training can take minutes, so Ctrl-C does not wait for it. A thread of its own takes
// the signal, saves what the finished rounds left, and ends the process.
namespace fedengine::cli {

/// Starts that thread, for SIGINT and SIGTERM. Call it before any other thread exists.
void watch_for_interrupts();

/// While the lock is held an interrupt waits. Hold it to change whatever an OnInterrupt reads.
[[nodiscard]] std::unique_lock<std::recursive_mutex> hold_interrupts();

/// From now on an interrupt only asks to stop, so that work that would be lost can be saved first.
/// A second one does not wait.
void postpone_interrupts();
bool interrupt_is_waiting();
/// Ends that, and the process too if an interrupt is waiting.
void allow_interrupts();

/// For as long as this lives, an interrupt calls `save`, the newest first.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<void()> save);
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
  ~OnInterrupt();
};

}  // namespace fedengine::cli
