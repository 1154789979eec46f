#include <algorithm>
#include <memory>
#include <new>
#include <vector>

#include <fedengine/kernels/cpu/host_memory.hpp>
#include <fedengine/kernels/cpu/scratch.hpp>

namespace fedengine::kernels::cpu {
namespace {

struct Block {
  std::unique_ptr<std::byte, decltype(&release_host)> data{nullptr, release_host};
  std::size_t size = 0;
};

struct Top {
  std::size_t block = 0;
  std::size_t used = 0;
};

// What does not fit in one block goes to the next, since those in use cannot move.
thread_local std::vector<Block> blocks;
thread_local std::vector<Top> tops{Top()};

}  // namespace

void* push_scratch(std::size_t bytes) {
  constexpr std::size_t least_block = std::size_t{4} << 20;
  bytes = round_up(static_cast<Index>(bytes), 64);
  Top top = tops.back();
  if (top.used > 0 && top.used + bytes > blocks[top.block].size) top = {top.block + 1, 0};
  if (top.block == blocks.size()) blocks.emplace_back();

  Block& block = blocks[top.block];
  if (bytes > block.size) {
    const std::size_t size = std::max(least_block, 2 * bytes);
    void* data = allocate_host(size);
    if (data == nullptr) throw std::bad_alloc();
    block.data.reset(static_cast<std::byte*>(data));
    block.size = size;
  }
  tops.push_back({top.block, top.used + bytes});
  return block.data.get() + top.used;
}

void pop_scratch() { tops.pop_back(); }

}  // namespace fedengine::kernels::cpu
