#include <bit>
#include <cmath>
#include <numbers>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/random.hpp>
#include <fedengine/kernels/random.hpp>

namespace fedengine {

Random Random::fork(std::uint64_t branch) const {
  return Random(kernels::derive_key(key_, branch));
}

Random Random::fork(std::string_view purpose) const {
  // Starting from the far end keeps named streams apart from the numbered ones.
  Random stream = fork(~std::uint64_t{purpose.size()});
  for (const char letter : purpose) stream = stream.fork(static_cast<unsigned char>(letter));
  return stream;
}

std::uint32_t Random::bits32() {
  if (drawn_ % 4 == 0) block_ = kernels::philox(key_, drawn_ / 4);
  return block_[drawn_++ % 4];
}

std::uint64_t Random::bits64() {
  const std::uint64_t low = bits32();
  return std::uint64_t{bits32()} << 32 | low;
}

Index Random::below(Index bound) {
  if (bound < 1) throw InputError("Random::below: the bound must be positive");
  const auto limit = static_cast<std::uint64_t>(bound);
  const std::uint64_t mask = std::bit_ceil(limit) - 1;
  while (true) {
    const std::uint64_t draw = (mask >> 32 == 0 ? bits32() : bits64()) & mask;
    if (draw < limit) return static_cast<Index>(draw);
  }
}

double Random::uniform() { return (static_cast<double>(bits64() >> 12) + 0.5) * 0x1p-52; }

float Random::uniform(float low, float high) {
  return low + (high - low) * kernels::unit_float(bits32());
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

Random& default_random() {
  thread_local Random stream;
  return stream;
}

}  // namespace fedengine
