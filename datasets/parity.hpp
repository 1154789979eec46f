#pragma once

#include <string_view>

#include <fedengine/datasets/dataset.hpp>

namespace fedengine::datasets {

inline constexpr Index max_parity_bits = 20;

/// Every pattern of `bits` bits, stored as 0 and 255, in class 1 if an odd number of them are set.
/// The test set is the same patterns again.
Dataset parity(Index bits);

/// "parity:N". Throws InputError if N is not from 1 to max_parity_bits.
Dataset parity_named(std::string_view name);

}  // namespace fedengine::datasets
