#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <thread>
#include <vector>

#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/exit_code.hpp>
#include <fedengine/tools/cli/interrupt.hpp>

namespace fedengine::cli {
namespace {

struct Savers {
  std::recursive_mutex mutex;
  std::vector<std::function<void()>> stack;
  bool postponed = false;
  bool waiting = false;
};

// Never destroyed, because a signal may come while the process is exiting.
Savers& savers() {
  static auto* const instance = new Savers;
  return *instance;
}

[[noreturn]] void save_and_exit() {
  const auto held = hold_interrupts();
  print_notice("fedengine: interrupted");
  for (auto& stack = savers().stack; !stack.empty(); stack.pop_back()) {
    try {
      stack.back()();
    } catch (const std::exception& error) {
      print_notice(std::string("fedengine: ") + error.what());
    }
  }
  // Other threads are still training, so destructors must not run.
  std::_Exit(exit_interrupted);
}

void watch(sigset_t signals) {
  using Clock = std::chrono::steady_clock;
  int received = 0;
  sigwait(&signals, &received);
  const Clock::time_point first = Clock::now();
  {
    const auto held = hold_interrupts();
    if (!savers().postponed) save_and_exit();
    savers().waiting = true;
    print_notice("fedengine: stopping once this round is saved; interrupt again to stop now");
  }
  // Some programs, such as `timeout`, signal both a process and its group.
  do {
    sigwait(&signals, &received);
  } while (Clock::now() - first < std::chrono::milliseconds(100));
  save_and_exit();
}

}  // namespace

void watch_for_interrupts() {
  // A reader that leaves early must not end a run either.
  (void)std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files is then an error like a full disk.
  (void)std::signal(SIGXFSZ, SIG_IGN);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // A closed terminal too, unless nohup has said to ignore that.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
    sigaddset(&signals, SIGHUP);
    (void)std::signal(SIGHUP, SIG_DFL);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(watch, signals).detach();
}

void postpone_interrupts() {
  const auto held = hold_interrupts();
  savers().postponed = true;
}

bool interrupt_is_waiting() {
  const auto held = hold_interrupts();
  return savers().waiting;
}

void allow_interrupts() {
  const auto held = hold_interrupts();
  savers().postponed = false;
  if (savers().waiting) save_and_exit();
}

std::unique_lock<std::recursive_mutex> hold_interrupts() {
  return std::unique_lock(savers().mutex);
}

OnInterrupt::OnInterrupt(std::function<void()> save) {
  const auto held = hold_interrupts();
  savers().stack.push_back(std::move(save));
}

OnInterrupt::~OnInterrupt() {
  const auto held = hold_interrupts();
  savers().stack.pop_back();
}

}  // namespace fedengine::cli
