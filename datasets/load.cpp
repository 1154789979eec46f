#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <limits>

#include <fedengine/datasets/ag_news.hpp>
#include <fedengine/datasets/cifar.hpp>
#include <fedengine/datasets/generated.hpp>
#include <fedengine/datasets/idx.hpp>
#include <fedengine/datasets/image_folder.hpp>
#include <fedengine/datasets/leaf.hpp>
#include <fedengine/datasets/load.hpp>
#include <fedengine/datasets/mnist.hpp>
#include <fedengine/datasets/npz.hpp>
#include <fedengine/datasets/own_data.hpp>
#include <fedengine/datasets/parity.hpp>
#include <fedengine/datasets/plain_text.hpp>
#include <fedengine/datasets/table.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/engine/names.hpp>

namespace fedengine::datasets {
namespace {

namespace fs = std::filesystem;

struct Named {
  std::string_view name;
  Dataset (*load)(const LoadOptions&);
};

constexpr std::array named{
    Named{"fashion-mnist", load_fashion_mnist},
    Named{"mnist", load_mnist},
    Named{"parity", [](const LoadOptions& /*options*/) { return parity(7); }},
    Named{"cifar10", load_cifar10},
    Named{"ag-news", load_ag_news},
    Named{"shakespeare", load_shakespeare},
    Named{"rastrigin", [](const LoadOptions& options) { return generate("rastrigin", options); }},
    Named{"schwefel", [](const LoadOptions& options) { return generate("schwefel", options); }},
    Named{"toy-images", [](const LoadOptions& options) { return generate("toy-images", options); }},
    Named{"toy-texts", [](const LoadOptions& options) { return generate("toy-texts", options); }},
    Named{"synthetic", [](const LoadOptions& options) { return generate("synthetic", options); }},
};

struct Format {
  std::string_view description;
  bool (*recognizes)(const fs::path&);
  Dataset (*read)(const fs::path&, const LoadOptions&);
  bool takes_test = false;  // Whether `read` heeds LoadOptions::test.
};

constexpr std::array formats{
    Format{"a folder of IDX files such as train-images-idx3-ubyte", is_idx_folder,
           [](const fs::path& path, const LoadOptions&) { return read_idx_folder(path); }},
    Format{"CIFAR-10's binary folder or archive", is_cifar,
           [](const fs::path& path, const LoadOptions&) { return read_cifar(path); }},
    Format{"a folder with AG News's train.csv and test.csv", is_ag_news_folder,
           read_ag_news_folder},
    Format{"an .npz file", is_npz, read_npz, true},
    Format{"a folder of PNG or JPEG images for each class", is_image_folder, read_image_folder,
           true},
    Format{"LEAF's JSON", is_leaf, read_leaf, true},
    Format{"a table in CSV or TSV", is_table, read_table, true},
    Format{"a file of plain text", is_plain_text, read_plain_text},
};

void refuse_test(const std::string& name, const LoadOptions& options) {
  if (options.test.empty()) return;
  throw InputError(fmt::format("--test cannot be used with {}, which has its own test set", name));
}

void refuse_table_options(const std::string& name, const LoadOptions& options) {
  for (const auto& [option, given] : {std::pair("--label", !options.label.empty()),
                                      {"--ignore", !options.ignore.empty()},
                                      {"--categorical", !options.categorical.empty()},
                                      {"--numeric", !options.numeric.empty()},
                                      {"--regression", options.regression},
                                      {"column:NAME", !options.client_column.empty()}}) {
    if (given) throw InputError(fmt::format("{} is for tables, and {} is none", option, name));
  }
}

Dataset read_path(const fs::path& path, const LoadOptions& options) {
  // Spreadsheets save tables as .txt too.
  if (!options.label.empty() && !fs::is_directory(path) && is_plain_text(path))
    return read_table(path, options);
  std::vector<std::string_view> descriptions;
  for (const Format& format : formats) {
    descriptions.push_back(format.description);
    if (!format.recognizes(path)) continue;
    if (!format.takes_test) refuse_test(path.string(), options);
    return format.read(path, options);
  }
  throw_bad_file(path, fmt::format("wanted {}", fmt::join(descriptions, ", or ")));
}

Dataset read(const std::string& name_or_path, const LoadOptions& options) {
  if (name_or_path.starts_with("parity:")) return parity_named(name_or_path);
  if (is_generated(name_or_path)) {
    refuse_test(name_or_path, options);
    return generate(name_or_path, options);
  }
  if (std::ranges::count(named, name_or_path, &Named::name) == 0) {
    std::error_code failure;
    if (fs::exists(fs::status(name_or_path, failure))) return read_path(name_or_path, options);
    if (fs::path(name_or_path).has_parent_path()) throw_bad_file(name_or_path, failure.message());
  }
  refuse_test(name_or_path, options);
  return named[find_name("data set", name_or_path, dataset_names())].load(options);
}

void check_counts(const char* maker, Index classes, Index train, Index test) {
  if (classes < 1 || train < 1 || test < 0 ||
      train > std::numeric_limits<std::int32_t>::max() - test) {
    throw InputError(fmt::format("{}: cannot make {} classes of {} training and {} test samples",
                                 maker, classes, train, test));
  }
}

}  // namespace

Dataset load(const std::string& name_or_path, const LoadOptions& options) {
  Dataset data = read(name_or_path, options);
  data.name = name_or_path;
  if (data.table != nullptr) return data;  // It is scaled by column.
  refuse_table_options(name_or_path, options);
  data.scaling = scaling_for(data, options.normalize);
  data.fitted = data.text != nullptr ? options.vocabulary == nullptr
                                     : options.normalize == Normalize::standard;
  // Other numbers than bytes have no range but the one that they are found to have.
  if (data.text == nullptr && data.inputs.dtype() == DType::float32) {
    const bool left_alone = data.scaling.scale == 1 && data.scaling.shift == 0;
    data.fitted = options.normalize == Normalize::automatic ? !left_alone
                                                            : options.normalize != Normalize::none;
  }
  return data;
}

std::vector<std::string> dataset_names() {
  std::vector<std::string> names(named.size());
  std::ranges::transform(named, names.begin(), &Named::name);
  return names;
}

Dataset random_images(const Shape& sample, Index classes, Index train, Index test, Random random) {
  check_counts("random_images", classes, train, test);
  Dataset data;
  data.name = "random";
  data.sample_shape = sample;
  data.inputs = Tensor::empty({train + test, sample.numel()}, {}, DType::uint8);
  data.labels = Tensor::empty({train + test}, {}, DType::int32);
  data.train_size = train;
  data.classes = classes;
  data.scaling = scaling_for(data, Normalize::symmetric);

  std::byte* bytes = data.inputs.bytes();
  for (Index left = data.inputs.numel(); left > 0; left -= 8) {
    const std::uint64_t bits = random.bits64();
    const Index count = std::min<Index>(left, 8);
    std::memcpy(bytes + (left - count), &bits, count);
  }
  for (std::int32_t& label : std::span(data.labels.data<std::int32_t>(), data.size())) {
    label = static_cast<std::int32_t>(random.below(classes));
  }
  return data;
}

Dataset random_texts(Index classes, Index train, Index test, Random random) {
  check_counts("random_texts", classes, train, test);
  Text text;
  for (std::size_t token = 0; token < Vocabulary::max_size; ++token) {
    text.vocabulary.push_back(fmt::to_string(token));
  }
  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> labels(train + test);
  for (std::int32_t& label : labels) {
    label = static_cast<std::int32_t>(random.below(classes));
    // Log-logistic: a tenth have under 29 words, half under 39, and one in a hundred over 74.
    const double share = random.uniform();
    const double length = std::min(38.7 * std::pow(share / (1 - share), 0.14), 200.0);
    text.lengths.push_back(static_cast<std::int32_t>(std::lround(length)));
    for (std::int32_t word = 0; word < text.lengths.back(); ++word) {
      // Zipf's law, from the unknown token on.
      tokens.push_back(
          static_cast<std::int32_t>(std::pow(Vocabulary::max_size - 1.0, random.uniform())));
    }
  }
  Dataset data = text_dataset(std::move(text), tokens, labels, train);
  data.name = "random";
  data.classes = classes;
  return data;
}

}  // namespace fedengine::datasets
