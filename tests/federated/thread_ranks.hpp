#pragma once

#include <algorithm>
#include <atomic>
#include <barrier>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include <fedengine/federated/communicator.hpp>

namespace fedengine::federated::testing {

/// Ranks as threads. A send always waits for its receive, as MPI's may.
class ThreadRanks {
 public:
  explicit ThreadRanks(int size) : size_(size), barrier_(size), posted_(size) {}

  /// Runs `work` as each rank, with rank 0 on this thread, where it may make assertions.
  void run(const std::function<void(Communicator&)>& work) {
    const auto as_rank = [&](int rank) {
      End end(*this, rank);
      work(end);
    };
    std::vector<std::jthread> others;
    for (int rank = 1; rank < size_; ++rank) others.emplace_back(as_rank, rank);
    as_rank(0);
  }

  /// From one rank to another.
  std::size_t bytes_sent() const { return bytes_sent_; }

 private:
  class End final : public Communicator {
   public:
    End(ThreadRanks& all, int rank) : all_(all), rank_(rank) {}

    int rank() const override { return rank_; }
    int size() const override { return all_.size_; }

    std::int64_t least(std::int64_t value) override {
      for (const Post& post : exchange({'l', {value}})) value = std::min(value, post.values[0]);
      return value;
    }
    void sum(std::span<std::int64_t> values) override {
      const std::vector<Post> posts = exchange({'s', {values.begin(), values.end()}});
      std::ranges::fill(values, 0);
      for (const Post& post : posts)
        std::ranges::transform(values, post.values, values.begin(), std::plus());
    }
    void broadcast(std::string& bytes, int from) override {
      bytes = exchange({'b', {}, bytes})[from].bytes;
    }

    void send(std::string_view bytes, int to) override {
      std::unique_lock lock(all_.mutex_);
      all_.letters_[{rank_, to}] = bytes;
      all_.bytes_sent_ += bytes.size();
      all_.changed_.notify_all();
      all_.changed_.wait(lock, [&] { return !all_.letters_.contains({rank_, to}); });
    }
    std::string receive(int from) override {
      std::unique_lock lock(all_.mutex_);
      all_.changed_.wait(lock, [&] { return all_.letters_.contains({from, rank_}); });
      all_.changed_.notify_all();
      return all_.letters_.extract({from, rank_}).mapped();
    }

    struct Post {
      char call;
      std::vector<std::int64_t> values;
      std::string bytes;
    };

   private:
    std::vector<Post> exchange(const Post& own) {
      all_.posted_[rank_] = own;
      all_.barrier_.arrive_and_wait();
      std::vector<Post> posts = all_.posted_;
      all_.barrier_.arrive_and_wait();
      // Under MPI, ranks that are not in step would hang or read nonsense.
      for (const Post& post : posts) {
        if (post.call != own.call || post.values.size() != own.values.size()) std::terminate();
      }
      return posts;
    }

    ThreadRanks& all_;
    int rank_;
  };

  int size_;
  std::barrier<> barrier_;
  std::vector<End::Post> posted_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::string> letters_;
  std::atomic<std::size_t> bytes_sent_ = 0;
};

}  // namespace fedengine::federated::testing
