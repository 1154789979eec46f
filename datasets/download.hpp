#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

/// What a published file holds.
struct Contents {
  std::size_t bytes;  ///< At most.
  std::string_view
      checksum;  ///< SHA-256, or MD5 if only that is published, in lower-case hexadecimal.
};

struct PublishedFile {
  std::string name;
  Contents contents;
  /// Whether `contents` are those once inflated. Mirrors compress the same ones differently.
  bool inflated = false;
};

/// Where a named data set comes from.
struct Source {
  std::string_view name;
  std::string_view address;  ///< Of the folder that has its files.
};

/// The folder for one data set's files, under $FEDENGINE_DATA, $XDG_CACHE_HOME/fedengine or
/// ~/.cache/fedengine. It may not exist yet.
std::filesystem::path cache_folder(std::string_view name);

/// Downloads `files` into the source's cache folder, keeping each only if its checksum is right.
/// Throws an InputError that gives the cause, and says which files to put where by hand.
void download(const Source& source, std::span<const PublishedFile> files,
              const LoadOptions& options);

}  // namespace fedengine::datasets
