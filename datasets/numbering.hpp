#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fedengine::datasets {

/// Numbers distinct strings from 0, in the order in which they come. They lie end to end, so that a
/// million of them take a third of the memory and the time that a std::unordered_map would.
class Numbering {
 public:
  static constexpr std::int32_t none = -1;

  /// The number of `text`, which is size() as it was if `text` is new.
  std::int32_t add(std::string_view text);
  /// Its number, or `none`.
  std::int32_t find(std::string_view text) const;

  std::int32_t size() const { return static_cast<std::int32_t>(starts_.size() - 1); }
  /// Valid until the next add().
  std::string_view operator[](std::int32_t number) const {
    return {texts_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::int32_t number = none;
  };

  /// The slot that holds `text`, or else the empty one that would.
  std::size_t place_of(std::string_view text, std::uint32_t hash) const;

  std::string texts_;
  std::vector<std::size_t> starts_{0};
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // A power of two, and at most half full.
};

}  // namespace fedengine::datasets
