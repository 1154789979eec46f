#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <tuple>
#include <utility>

#include <fedengine/federated/spill_file.hpp>

namespace fedengine::federated {
namespace {

// Repeats pread or pwrite to the end of `bytes`. Returns the error, or 0.
template <class Call, class Byte>
int transfer(Call call, int file, std::span<Byte> bytes, Index offset) {
  while (!bytes.empty()) {
    const ssize_t done = call(file, bytes.data(), bytes.size(), offset);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return done < 0 ? errno : EIO;
    bytes = bytes.subspan(done);
    offset += done;
  }
  return 0;
}

}  // namespace

SpillFile::~SpillFile() {
  if (file_ >= 0) close(file_);
}

void SpillFile::open() {
  const char* const asked = std::getenv("FEDENGINE_SCRATCH");  // NOLINT(concurrency-mt-unsafe)
  place_ = asked != nullptr && *asked != '\0' ? asked : folder_;
#ifdef O_TMPFILE
  file_ = ::open(place_.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (file_ >= 0) return;
#endif
  // Network file systems need it to have a name for a moment.
  std::string name = place_ / ".fedengine-state-XXXXXX";
  file_ = mkostemp(name.data(), O_CLOEXEC);
  if (file_ < 0 || unlink(name.c_str()) != 0) fail(errno);
}

Index SpillFile::reserve(Index bytes) {
  if (file_ < 0) open();
  std::vector<Index>& unused = unused_[bytes];
  // Whole pages are overwritten without being read first.
  constexpr Index page = 4096;
  if (unused.empty())
    return std::exchange(end_, end_ + (bytes < 4 * page ? bytes : kernels::round_up(bytes, page)));
  const Index offset = unused.back();
  unused.pop_back();
  return offset;
}

void SpillFile::write(Index offset, std::span<const std::byte> bytes) {
  const int cause = lost_ != 0 ? lost_.load() : transfer(pwrite, file_, bytes, offset);
  if (cause == 0) return;
  lost_ = cause;
  std::ignore = ftruncate(file_, 0);
  fail(cause);
}

void SpillFile::read(Index offset, std::span<std::byte> bytes) const {
  const int cause = transfer(pread, file_, bytes, offset);
  if (lost_ != 0 || cause != 0) fail(lost_ != 0 ? lost_.load() : cause);
}

void SpillFile::fail(int cause) const {
  throw std::system_error(
      cause, std::generic_category(),
      fmt::format("cannot keep clients' state in {} (raise state-memory, or name another folder in "
                  "FEDENGINE_SCRATCH)",
                  place_.string()));
}

}  // namespace fedengine::federated
