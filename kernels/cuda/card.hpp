#pragma once

#include <cstddef>
#include <string>

namespace fedengine::kernels::cuda {

struct Card {
  std::string name;
  int major = 0, minor = 0;  ///< Its compute capability.
  std::size_t memory = 0;
  int multiprocessors = 0;

  bool has_tf32() const { return major >= 8; }
};

/// The first GPU that CUDA_VISIBLE_DEVICES leaves. Throws std::runtime_error with the cause if
/// there is none, or if it cannot run this build's kernels.
Card find_card();

}  // namespace fedengine::kernels::cuda
