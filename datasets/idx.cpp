// The format: two zero bytes, a byte for the type, a byte for the rank, a big-endian 32-bit size
// for each axis, then the values in row-major order.

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include <fedengine/datasets/idx.hpp>
#include <fedengine/datasets/input_file.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

namespace fs = std::filesystem;

constexpr Index max_file_bytes = Index{16} << 30;
constexpr Index max_file_samples = 1'000'000'000;  // Two files' worth fit in an int32.

// "Train-Images.idx3-ubyte.gz" -> "train-images-idx3-ubyte"
std::string plain_name(const fs::path& path) {
  std::string name = lower_case(path.filename().string());
  std::ranges::replace_if(name, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  if (name.ends_with("-gz")) name.resize(name.size() - 3);
  return name;
}

// Whether a file's plain name stands for one of idx_names, with any rank.
bool stands_for(std::string_view name, std::string_view wanted) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const std::string stem(wanted.substr(0, wanted.find("idx") + 3));
  return name.ends_with("-ubyte") &&
         (has(stem) || (stem.starts_with("t10k") && has("test" + stem.substr(4))));
}

class IdxFile {
 public:
  explicit IdxFile(const fs::path& path) : file_(path) {
    const auto [zero, also_zero, type, rank] = read_word();
    if (zero != 0 || also_zero != 0 || rank == 0) fail("it is not an IDX file");
    if (type != 0x08) {
      fail(fmt::format("its values have type 0x{:02X}; wanted unsigned bytes, 0x08", type));
    }
    if (rank > 4) fail(fmt::format("it has {} axes; the limit is 4", rank));
    for (int axis = 0; axis < rank; ++axis) {
      Index size = 0;
      for (const std::uint8_t byte : read_word()) size = size << 8 | byte;
      shape_.push_back(size);
    }

    Index bytes = 1;
    for (const Index size : shape_) {
      if (size == 0) fail(fmt::format("it is empty: its header says {}", shape_.str()));
      if (size > max_file_bytes / bytes || samples() > max_file_samples) {
        fail(fmt::format("its header says {}, past the limit of {} GiB or {} samples", shape_.str(),
                         max_file_bytes >> 30, max_file_samples));
      }
      bytes *= size;
    }
    // Before any memory is set aside for it.
    if (static_cast<std::size_t>(bytes) > file_.max_size()) fail_size("it is truncated");
  }

  const Shape& shape() const { return shape_; }
  Index samples() const { return shape_[0]; }
  Shape sample_shape() const { return shape_.without(0); }
  std::string name() const { return file_.path().filename().string(); }
  [[noreturn]] void fail(std::string_view cause) const { file_.fail(cause); }

  void read_values(std::uint8_t* to) {
    const auto values = std::as_writable_bytes(std::span(to, shape_.numel()));
    if (file_.read(values) != values.size()) fail_size("it is truncated");
    // Reading to the end also has gzip's checksum checked.
    std::byte more{};
    if (file_.read({&more, 1}) != 0) fail_size("it is too long");
  }

 private:
  std::array<std::uint8_t, 4> read_word() {
    std::array<std::uint8_t, 4> word{};
    if (file_.read(std::as_writable_bytes(std::span(word))) != word.size()) {
      fail("it is too short to be an IDX file");
    }
    return word;
  }

  [[noreturn]] void fail_size(std::string_view cause) const {
    fail(fmt::format("{}: its header says {}, which is {} bytes", cause, shape_.str(),
                     shape_.numel()));
  }

  InputFile file_;
  Shape shape_;
};

// The training set or the test set.
struct Part {
  Part(const fs::path& images_path, const fs::path& labels_path)
      : images(images_path), labels(labels_path) {
    if (images.shape().rank() == 1) {
      images.fail(fmt::format("wanted images, got shape {}", images.shape().str()));
    }
    if (labels.shape() != Shape{images.samples()}) {
      labels.fail(fmt::format("wanted a label for each of the {} images in {}, got shape {}",
                              images.samples(), images.name(), labels.shape().str()));
    }
  }

  void read(const Dataset& into, Index first) {
    images.read_values(into.inputs.data<std::uint8_t>() + first * into.inputs.size(1));
    std::vector<std::uint8_t> bytes(labels.samples());
    labels.read_values(bytes.data());
    std::ranges::copy(bytes, into.labels.data<std::int32_t>() + first);
  }

  IdxFile images;
  IdxFile labels;
};

Shape channels_first(const Shape& stored) {
  if (stored.rank() == 1) return stored;
  return {stored.rank() == 3 ? stored[2] : 1, stored[0], stored[1]};
}

}  // namespace

std::array<fs::path, 4> find_idx_files(const fs::path& folder) {
  std::array<fs::path, 4> found;
  std::error_code ignored;  // What cannot be listed is reported as missing.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    if (!entry.is_regular_file(ignored) || path.filename().string().starts_with('.')) continue;
    for (std::size_t index = 0; index < found.size(); ++index) {
      if (!stands_for(plain_name(path), idx_names[index])) continue;
      fs::path& chosen = found[index];
      if (!chosen.empty() && plain_name(chosen) != plain_name(path)) {
        throw_bad_file(folder, fmt::format("it holds both {} and {}; keep one data set to a folder",
                                           chosen.filename().string(), path.filename().string()));
      }
      // Beside its gzipped copy, the plain file sorts first, and is quicker to read.
      if (chosen.empty() || path < chosen) chosen = path;
    }
  }
  return found;
}

bool is_idx_folder(const fs::path& folder) {
  return !std::ranges::all_of(find_idx_files(folder), &fs::path::empty);
}

Dataset read_idx_folder(const fs::path& folder) {
  const auto files = find_idx_files(folder);
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (files[index].empty()) {
      throw_bad_file(folder, fmt::format("it has no {}, plain or gzipped", idx_names[index]));
    }
  }
  Part train(files[0], files[1]);
  Part test(files[2], files[3]);
  const Shape stored = train.images.sample_shape();
  if (test.images.sample_shape() != stored) {
    test.images.fail(fmt::format("its images are {}, and those in {} are {}",
                                 test.images.sample_shape().str(), train.images.name(),
                                 stored.str()));
  }

  Dataset data;
  data.sample_shape = channels_first(stored);
  data.train_size = train.images.samples();
  const Index size = data.train_size + test.images.samples();
  data.inputs = Tensor::empty({size, stored.numel()}, {}, DType::uint8);
  data.labels = Tensor::empty({size}, {}, DType::int32);
  auto test_read = std::async(std::launch::async, [&] { test.read(data, data.train_size); });
  train.read(data, 0);
  test_read.get();
  data.classes = std::ranges::max(std::span(data.labels.data<std::int32_t>(), size)) + 1;
  return data;
}

bool is_idx_file(const fs::path& path) {
  std::array<std::uint8_t, 4> start{};
  return fs::is_regular_file(path) &&
         InputFile(path).read(std::as_writable_bytes(std::span(start))) == start.size() &&
         start[0] == 0 && start[1] == 0 && start[2] == 0x08;
}

Dataset read_idx_images(const fs::path& path) {
  IdxFile file(path);
  if (file.shape().rank() == 1) file.fail("wanted images, got shape " + file.shape().str());
  Dataset data{
      .sample_shape = channels_first(file.sample_shape()),
      .inputs = Tensor::empty({file.samples(), file.sample_shape().numel()}, {}, DType::uint8)};
  file.read_values(data.inputs.data<std::uint8_t>());
  return data;
}

}  // namespace fedengine::datasets
