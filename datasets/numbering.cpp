#include <functional>
#include <utility>

#include <fedengine/datasets/numbering.hpp>

namespace fedengine::datasets {
namespace {

std::uint32_t hash_of(std::string_view text) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(text));
}

}  // namespace

std::size_t Numbering::place_of(std::string_view text, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t place = hash & mask;; place = (place + 1) & mask) {
    const Slot slot = slots_[place];
    if (slot.number == none || (slot.hash == hash && (*this)[slot.number] == text)) return place;
  }
}

std::int32_t Numbering::find(std::string_view text) const {
  return slots_[place_of(text, hash_of(text))].number;
}

std::int32_t Numbering::add(std::string_view text) {
  const std::uint32_t hash = hash_of(text);
  Slot& slot = slots_[place_of(text, hash)];
  if (slot.number != none) return slot.number;
  slot = {hash, size()};
  starts_.push_back(texts_.append(text).size());
  if (2 * static_cast<std::size_t>(size()) > slots_.size()) {
    for (const Slot old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (old.number != none) slots_[place_of((*this)[old.number], old.hash)] = old;
    }
  }
  return size() - 1;
}

}  // namespace fedengine::datasets
