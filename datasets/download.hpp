#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include <fedengine/engine/shape.hpp>

namespace fedengine::datasets {

/// What a gzipped file holds once inflated. Mirrors compress the same contents differently.
struct Contents {
  std::size_t bytes;
  std::string_view sha256;  ///< In lower-case hexadecimal.
};

/// The folder for one data set's files, under $FEDENGINE_DATA, $XDG_CACHE_HOME/fedengine or
/// ~/.cache/fedengine. It may not exist yet.
std::filesystem::path cache_folder(std::string_view name);

/// The bytes of the gzipped file at `url`. Throws InputError, naming the address and the cause, if
/// it cannot be fetched or holds anything else. `progress` may throw to stop the transfer.
std::string download_gzipped(const std::string& url, const Contents& expected,
                             const std::function<void(Index done, Index total)>& progress);

}  // namespace fedengine::datasets
