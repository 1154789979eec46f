#pragma once

#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::testing {

/// An empty folder that lasts as long as this object.
class Scratch {
 public:
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "fedengine-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(std::string_view name, std::string_view contents) const {
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

inline auto count_files(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

inline std::string gzipped(std::string_view contents) {
  const Scratch scratch;
  const auto path = scratch.path() / "file.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzfwrite(contents.data(), 1, contents.size(), file);
  gzclose(file);
  return read_file(path);
}

/// An IDX file of bytes.
inline std::string idx(const std::vector<std::uint32_t>& shape, const std::vector<int>& values) {
  std::string bytes{0, 0, 0x08, static_cast<char>(shape.size())};
  for (const std::uint32_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  for (const int value : values) bytes += static_cast<char>(value);
  return bytes;
}

/// The four files of a data set of 1x2 images: three to train on, two to test on.
inline std::vector<std::string> tiny_idx_files() {
  return {idx({3, 1, 2}, {0, 255, 51, 102, 153, 204}), idx({3}, {2, 0, 1}),
          idx({2, 1, 2}, {1, 2, 3, 4}), idx({2}, {3, 0})};
}

/// The message of the InputError that `action` throws. Any other exception fails the test.
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace fedengine::testing
