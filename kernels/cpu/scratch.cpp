#include <bit>
#include <memory>
#include <new>
#include <vector>

#include <fedengine/kernels/cpu/scratch.hpp>

namespace fedengine::kernels::cpu {
namespace {

struct alignas(64) Line {
  std::byte bytes[64];
};

struct Block {
  std::unique_ptr<Line[]> lines;
  std::size_t count = 0;
};

thread_local std::vector<Block> blocks;
thread_local std::size_t depth = 0;

}  // namespace

void* push_scratch(std::size_t bytes) {
  if (depth == blocks.size()) blocks.emplace_back();
  Block& block = blocks[depth];
  if (bytes > block.count * sizeof(Line)) {
    const std::size_t count = std::bit_ceil(bytes / sizeof(Line) + 1);
    block = {std::make_unique_for_overwrite<Line[]>(count), count};
  }
  ++depth;
  return block.lines.get();
}

void pop_scratch() { --depth; }

}  // namespace fedengine::kernels::cpu
