#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>

#include <fedengine/datasets/own_data.hpp>
#include <fedengine/datasets/test_share.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/datasets/text_file.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

namespace fs = std::filesystem;

constexpr Index max_samples = 100'000'000;
constexpr std::size_t max_classes = 100'000;

void sort_classes(std::vector<std::string>& names) {
  std::ranges::sort(names);
  const auto value = [](const std::string& name) { return parse_number<Index>(name); };
  if (std::ranges::all_of(names, [&](const auto& name) { return value(name).has_value(); })) {
    std::ranges::stable_sort(names, {}, value);
  }
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text) < 0) return false;
  }
  return true;
}

}  // namespace

void check_room(const fs::path& path, Index samples, const Shape& sample, DType dtype) {
  const double bytes = std::accumulate(sample.begin(), sample.end(),
                                       dtype == DType::uint8 ? 1.0 : 4.0, std::multiplies());
  if (samples <= max_samples && static_cast<double>(samples) * bytes <= max_input_bytes) return;
  throw_bad_file(path, fmt::format("{} samples of {} are past the limit of {} GiB or {} samples",
                                   samples, sample.str(), max_input_bytes >> 30, max_samples));
}

Dataset with_room(const fs::path& path, Index samples, const Shape& sample, DType dtype) {
  check_room(path, samples, sample, dtype);
  return {.sample_shape = sample,
          .inputs = Tensor::empty({samples, sample.numel()}, {}, dtype),
          .train_size = samples};
}

std::string label_text(double number) {
  if (std::abs(number) < 1e18 && number == std::floor(number)) {
    return fmt::to_string(static_cast<Index>(number));
  }
  throw InputError(
      fmt::format("a label is {:.7g}, but a class is a whole number or a name", number));
}

Dataset with_labels(const fs::path& path, Dataset data, std::span<const std::string> labels) {
  std::unordered_map<std::string_view, std::int32_t> numbers;
  std::vector<std::string>& names = data.class_names;
  for (Index sample = 0; const std::string& label : labels) {
    const bool in_training = sample++ < data.train_size;
    if (!numbers.try_emplace(label).second) continue;
    if (label.empty() || !is_utf8(label)) {
      throw_bad_file(path, fmt::format("the label {} is empty or not UTF-8", excerpt(label)));
    }
    if (names.size() == max_classes) {
      throw_bad_file(path, fmt::format("it has more than the limit of {} classes", max_classes));
    }
    names.push_back(label);
    data.classes += in_training ? 1 : 0;
  }
  if (data.classes < 2) {
    throw_bad_file(path, fmt::format("every training sample is of the class {}; wanted two or more",
                                     excerpt(names.front())));
  }
  if (data.classes < std::ssize(names)) {
    data.notes.push_back(fmt::format("Classes with test samples only: {}, such as {}",
                                     std::ssize(names) - data.classes, excerpt(names.back())));
  }
  sort_classes(names);
  data.classes = std::ssize(names);
  for (std::int32_t number = 0; const std::string& name : names) numbers.at(name) = number++;
  data.labels = Tensor::empty({std::ssize(labels)}, {}, DType::int32);
  std::ranges::transform(labels, data.labels.data<std::int32_t>(),
                         [&](const std::string& label) { return numbers.at(label); });
  return data.train_size < data.size() ? data : with_test_share(std::move(data));
}

void check_same_storage(const fs::path& path, const Dataset& data, const Dataset& like) {
  const bool wants_bytes = !like.inputs.defined() || like.inputs.dtype() == DType::uint8;
  if (wants_bytes == (data.inputs.dtype() == DType::uint8)) return;
  throw_bad_file(path, wants_bytes
                           ? "the model was trained on bytes; save these as uint8, from 0 to 255"
                           : "it has bytes, but the model was trained on other numbers; save these "
                             "as floats on the same scale, in an .npz");
}

Use use_named(std::string_view name) {
  const std::string word = lower_case(trimmed(name));
  if (word == "train" || word == "training") return Use::train;
  if (word == "test" || word == "testing") return Use::test;
  return word == "val" || word == "valid" || word == "validation" ? Use::validation : Use::unsaid;
}

std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::error_code failure;
  if (!fs::is_directory(folder, failure)) return {};
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(entry.path());
  }
  if (failure) throw_bad_file(folder, failure.message());
  std::ranges::sort(entries, {}, &fs::path::native);
  return entries;
}

fs::path folder_for(Use use, const fs::path& folder) {
  for (const fs::path& entry : visible_entries(folder)) {
    if (use_named(entry.filename().string()) == use && fs::is_directory(entry)) return entry;
  }
  return {};
}

std::string extension_of(const fs::path& path) {
  const fs::path name = lower_case(path.filename().string());
  return (name.extension() == ".gz" ? name.stem() : name).extension();
}

}  // namespace fedengine::datasets
