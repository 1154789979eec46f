// MPI ends the job on any error of its own, so no call's result needs checking.

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include <fedengine/tools/mpi/job.hpp>

namespace fedengine::cli {
namespace {

// MPI's own waits spin, which would cost a core for as long as another rank trains or writes. This
// one sleeps, for a hundredth of the time that it has waited.
void wait_for(MPI_Request& request) {
  using Clock = std::chrono::steady_clock;
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    const Clock::duration waited = Clock::now() - start;
    if (waited < 5ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 100, 5ms));
    }
  }
}

// MPI counts in ints.
template <class Item, class Call>
void in_pieces(std::span<Item> items, const Call& call) {
  constexpr std::size_t most = 1 << 27;
  for (std::size_t done = 0; done < items.size(); done += most)
    call(&items[done], static_cast<int>(std::min(most, items.size() - done)));
}

// A rank that could not make room for a message would leave the others waiting, hence noexcept.
class World final : public MpiJob {
 public:
  explicit World(bool (*interrupted)()) : interrupted_(interrupted) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Allreduce(&rank_, &node_, 1, MPI_INT, MPI_MIN, machine);
    MPI_Comm_free(&machine);
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() override { MPI_Finalize(); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int node() const override { return node_; }
  void abort(int exit_code) override { MPI_Abort(MPI_COMM_WORLD, exit_code); }

  std::int64_t least(std::int64_t value) noexcept override {
    std::array<std::int64_t, 2> both{value, interrupted_() ? 0 : 1};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, both.data(), 2, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD, &request);
    wait_for(request);
    if (both[1] == 0 && rank_ == 0 && !std::exchange(passed_on_, true) && !interrupted_())
      kill(getpid(), SIGTERM);
    return both[0];
  }

  void sum(std::span<std::int64_t> values) noexcept override {
    in_pieces(values, [](std::int64_t* piece, int count) {
      MPI_Allreduce(MPI_IN_PLACE, piece, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    });
  }

  void broadcast(std::string& bytes, int from) noexcept override {
    std::uint64_t size = bytes.size();
    MPI_Bcast(&size, 1, MPI_UINT64_T, from, MPI_COMM_WORLD);
    bytes.resize(size);
    in_pieces(std::span(bytes), [&](char* piece, int count) {
      MPI_Bcast(piece, count, MPI_BYTE, from, MPI_COMM_WORLD);
    });
  }

  void send(std::string_view bytes, int to) noexcept override {
    // Waiting for the receiver also keeps a million small messages from piling up there.
    const std::uint64_t size = bytes.size();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Issend(&size, 1, MPI_UINT64_T, to, 0, MPI_COMM_WORLD, &request);
    wait_for(request);
    in_pieces(std::span(bytes), [&](const char* piece, int count) {
      MPI_Send(piece, count, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    });
  }

  std::string receive(int from) noexcept override {
    std::uint64_t size = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&size, 1, MPI_UINT64_T, from, 0, MPI_COMM_WORLD, &request);
    wait_for(request);
    std::string bytes(size, '\0');
    in_pieces(std::span(bytes), [&](char* piece, int count) {
      MPI_Recv(piece, count, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
    return bytes;
  }

 private:
  bool (*interrupted_)();
  bool passed_on_ = false;
  int rank_ = 0;
  int size_ = 1;
  int node_ = 0;
};

}  // namespace
}  // namespace fedengine::cli

fedengine::cli::MpiJob* fedengine_start_mpi(bool (*interrupted)()) {
  return new fedengine::cli::World(interrupted);
}
