#pragma once

#include <span>
#include <vector>

#include <fedengine/engine/shape.hpp>

namespace fedengine::federated {

/// A client's work in a round, or a cohort's.
struct Load {
  double size;
  int holder = -1;  ///< The rank that has its state, if any does.
};

/// The rank for each of `loads`, which come longest first, where ranks have these `speeds`.
///
/// Each goes where it would end soonest (Graham, 1969), but stays with its holder if it ends there
/// about as soon as the round does anyway. The round is at most a tenth longer for that.
std::vector<int> balance(std::span<const Load> loads, std::span<const Index> speeds);

}  // namespace fedengine::federated
