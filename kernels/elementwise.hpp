#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include <fedengine/kernels/common.hpp>

namespace fedengine::kernels {

inline constexpr int max_rank = 6;
using Extents = std::array<Index, max_rank>;

/// A scalar functor is `void operator()(float& out, float a, ...) const`, with its outputs first.
/// It may read an output before it writes it.
template <class Call>
struct CallSignature;

template <class Functor, class... Operands>
struct CallSignature<void (Functor::*)(Operands...) const> {
  static constexpr std::size_t operands = sizeof...(Operands);
  static constexpr std::size_t outputs = (std::size_t{std::is_reference_v<Operands>} + ...);
};

template <class Functor>
using Signature = CallSignature<decltype(&Functor::operator())>;

struct Strided {
  float* data;
  Extents strides;  ///< In floats. Zero broadcasts an input along that axis.
};

/// Calls `functor` at every index of `shape`. An input may be the very same elements as an output,
/// but may not overlap one in any other way. Callers merge axes where they can and put the first
/// output's smallest stride last.
template <class Functor>
struct Map {
  static constexpr std::string_view name = Functor::name;
  Functor functor;
  int rank;  ///< At least 1.
  Extents shape;
  std::array<Strided, Signature<Functor>::operands> operands;
};

/// Copies bytes between two blocks that do not overlap.
struct CopyBytes {
  static constexpr std::string_view name = "copy_bytes";
  std::size_t bytes;
  const void* from;
  void* to;
};

struct ZeroBytes {
  static constexpr std::string_view name = "zero_bytes";
  std::size_t bytes;
  void* to;
};

}  // namespace fedengine::kernels
