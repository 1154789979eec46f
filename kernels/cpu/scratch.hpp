#pragma once

#include <cstddef>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels::cpu {

void* push_scratch(std::size_t bytes);
void pop_scratch();

/// A kernel's uninitialised working memory, aligned to a cache line. Each thread keeps a stack of
/// blocks that only grow, so a warm kernel allocates nothing and finds its memory in the cache.
template <class T = float>
class Scratch {
 public:
  explicit Scratch(Index count) : data_(static_cast<T*>(push_scratch(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { pop_scratch(); }

  T* data() const { return data_; }
  T& operator[](Index index) const { return data_[index]; }

 private:
  T* data_;
};

}  // namespace fedengine::kernels::cpu
