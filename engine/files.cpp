#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <system_error>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (file == nullptr) throw_bad_file(path, std::strerror(errno));
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    contents.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw_bad_file(path, std::strerror(errno));
  return contents;
}

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  // Named at random, since several processes or machines may be filling one cache.
  const std::string partial = fmt::format("{}.{:08x}.part", path.string(), std::random_device()());
  const File file(std::fopen(partial.c_str(), "wbxe"));
  // A full disk may show only when the bytes are flushed or synced.
  if (file != nullptr &&
      (contents.empty() || std::fwrite(contents.data(), contents.size(), 1, file.get()) == 1) &&
      std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  if (file != nullptr) std::remove(partial.c_str());
  throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
}

void throw_bad_file(const std::filesystem::path& path, std::string_view cause) {
  throw InputError(fmt::format("{}: {}", path.string(), cause));
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t most = 60;
  std::string shown;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool inside_character = (byte & 0xC0) == 0x80 && shown.size() < most + 3;
    if (shown.size() >= most && !inside_character) return "'" + shown + "...'";
    shown += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, letter);
  }
  return "'" + shown + "'";
}

}  // namespace fedengine
