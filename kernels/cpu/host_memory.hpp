#pragma once

#include <cstddef>

namespace fedengine::kernels::cpu {

/// Aligned to a cache line, and on huge pages if it is large. Null if there is no memory.
void* allocate_host(std::size_t bytes);
void release_host(void* block) noexcept;

}  // namespace fedengine::kernels::cpu
