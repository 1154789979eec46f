#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <fedengine/engine/random.hpp>
#include <fedengine/tests/conformance/conformance.hpp>

namespace fedengine::conformance {

/// The most that one rounding to float32 changes a number, relative to its size.
inline constexpr double roundoff = 0x1p-24;
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// What memory holds that nothing has written to. As a float it is a NaN that arithmetic on other
/// numbers does not produce.
inline constexpr std::uint8_t blank_byte = 0xA5;
inline constexpr float blank_float = std::bit_cast<float>(0x7FC5A5A5);

/// How far a float may be from the reference's. NaNs and infinities must be matched in kind.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  /// If set, may accept an element that is otherwise wrong.
  std::function<bool(Index at, double got)> excuse;

  bool accepts(Index at, double got, double wanted) const;
};

/// A kernel's operand, of which the reference and the device under test each have a copy.
template <class T>
struct Array {
  T* on_reference = nullptr;
  T* on_device = nullptr;
};

/// Picks one of the two copies.
struct Side {
  bool reference;

  template <class T>
  T* operator()(const Array<T>& array) const {
    return reference ? array.on_reference : array.on_device;
  }
};

/// One run of a case. The same kernel runs on both copies of some arrays, which must then agree:
/// bit for bit, unless given a tolerance. That covers results, inputs, gaps, and the guard zones
/// around each array.
class Trial {
 public:
  Trial(Device device, Precision precision, Random random)
      : device_(device), precision_(precision), random_(random) {}

  Device device() const { return device_; }
  Random& random() { return random_; }

  /// Whether later arrays are aligned to their type alone, and not to 64 bytes.
  void misalign(bool wanted) { misaligned_ = wanted; }
  bool misaligned() const { return misaligned_; }

  std::vector<float> uniform(Index count, float low = -1, float high = 1);
  /// Whole numbers from `low` to `high`, whose sums are exact and whose maxima tie.
  std::vector<float> whole(Index count, Index low, Index high);

  /// A bound on the error in a float32 sum of `terms` numbers up to 1 in size and of random sign.
  /// Each of n additions rounds a partial sum near sqrt(n), and these errors add up as sqrt(n).
  static double sum_error(Index terms);
  /// What this device's precision adds to that if the terms are products.
  double product_error(Index terms) const;

  template <class T>
  Array<T> input(std::string name, const std::vector<T>& values) {
    return make<T>(std::move(name), std::ssize(values), values.data(), {});
  }
  template <class T = float>
  Array<T> output(std::string name, Index count, Tolerance tolerance = {}) {
    return make<T>(std::move(name), count, nullptr, std::move(tolerance));
  }
  Array<float> in_place(std::string name, const std::vector<float>& values, Tolerance tolerance) {
    return make<float>(std::move(name), std::ssize(values), values.data(), std::move(tolerance));
  }

  /// Runs the kernel that `arguments(side)` describes, on both sides.
  template <class Describe>
  void run(const Describe& arguments) const {
    reference_device().run(arguments(Side{true}));
    device_.run(arguments(Side{false}));
  }

  /// Throws, describing the first element on which the two sides disagree.
  void compare() const;

 private:
  struct Block {
    std::string name;
    bool floats;
    Index element, count;  // Bytes in each, and how many.
    Tolerance tolerance;
    Index first = 0;  // Elements before the array itself.
    std::vector<std::byte> on_reference;
    std::shared_ptr<std::byte> on_device;
  };

  template <class T>
  Array<T> make(std::string name, Index count, const T* values, Tolerance tolerance) {
    const Array<std::byte> bytes =
        place({std::move(name), std::is_same_v<T, float>, sizeof(T), count, std::move(tolerance)},
              values);
    return {reinterpret_cast<T*>(bytes.on_reference), reinterpret_cast<T*>(bytes.on_device)};
  }
  Array<std::byte> place(Block block, const void* values);
  void compare(const Block& block) const;

  Device device_;
  Precision precision_;
  Random random_;
  bool misaligned_ = false;
  std::deque<Block> blocks_;
};

/// Rows of `size` values, `stride` apart, with blanks between them.
std::vector<float> spread(const std::vector<float>& values, Index size, Index stride);

}  // namespace fedengine::conformance
