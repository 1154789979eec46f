#include <fmt/format.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include <fedengine/datasets/input_file.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

constexpr unsigned block_bytes = 1 << 17;

}  // namespace

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
  if (file_ == nullptr) fail(std::strerror(errno));
  gzbuffer(file_.get(), block_bytes);
}

std::size_t InputFile::read(std::span<std::byte> to) {
  const std::size_t count = gzfread(to.data(), 1, to.size(), file_.get());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail(std::strerror(errno));
  if (status == Z_BUF_ERROR) fail("it is truncated: its gzip data stop early");
  if (status != Z_OK) fail("its gzip data are damaged");
  return count;
}

std::string InputFile::read_rest(std::size_t max_bytes) {
  std::string contents;
  std::vector<char> block(block_bytes);
  while (const std::size_t count = read(std::as_writable_bytes(std::span(block)))) {
    if (contents.size() + count > max_bytes) {
      fail(fmt::format("it holds more than the limit of {} MiB", max_bytes >> 20));
    }
    contents.append(block.data(), count);
  }
  return contents;
}

std::size_t InputFile::max_size() const {
  constexpr std::size_t best_deflate_ratio = 1032;
  return std::filesystem::file_size(path_) * (gzdirect(file_.get()) != 0 ? 1 : best_deflate_ratio);
}

void InputFile::fail(std::string_view cause) const { throw_bad_file(path_, cause); }

std::filesystem::path find_file(const std::filesystem::path& folder, std::string_view name) {
  std::filesystem::path chosen;
  std::error_code ignored;  // What cannot be listed is reported as missing.
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string own = lower_case(entry.path().filename().string());
    if (own != name && own != fmt::format("{}.gz", name)) continue;
    if (chosen.empty() || entry.path() < chosen) chosen = entry.path();
  }
  return chosen;
}

}  // namespace fedengine::datasets
