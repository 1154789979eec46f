#include <fmt/format.h>

#include <algorithm>

#include <fedengine/datasets/ag_news.hpp>
#include <fedengine/datasets/csv.hpp>
#include <fedengine/datasets/download.hpp>
#include <fedengine/datasets/input_file.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_file_bytes = std::size_t{512} << 20;
constexpr Index max_classes = 1000;

// The training set or the test set.
struct Part {
  Part(const fs::path& folder, std::string_view name) : path(find_file(folder, name)) {
    if (path.empty()) throw_bad_file(folder, fmt::format("it has no {}, plain or gzipped", name));
    CsvReader reader(path, {"class index", "title", "description"}, max_file_bytes,
                     CsvReader::Header::optional);
    while (reader.next_row()) {
      const std::optional<Index> label = whole_number(reader.cell(0));
      if (!label && texts.empty() && is_heading(reader)) continue;
      if (!label || *label < 1 || *label > max_classes) {
        reader.fail(fmt::format(
            "the class is {}; wanted a whole number from 1 to {}, then a title and a description",
            excerpt(reader.cell(0)), max_classes));
      }
      labels.push_back(static_cast<std::int32_t>(*label - 1));
      texts.push_back(fmt::format("{} {}", reader.cell(1), reader.cell(2)));
      lines.push_back(reader.line());
    }
    if (texts.empty()) throw_bad_file(path, "it has no rows of a class, a title and a description");
  }

  // A line above the table, or a header with names of its own.
  static bool is_heading(const CsvReader& reader) {
    const std::string first = lower_case(reader.cell(0));
    return first.starts_with("class") || first.starts_with("label") ||
           (reader.cell(1).empty() && reader.cell(2).empty());
  }

  [[noreturn]] void fail(std::size_t row, std::string_view cause) const {
    throw_bad_file(path, fmt::format("line {}: {}", lines[row], cause));
  }

  fs::path path;
  std::vector<std::string> texts;
  std::vector<std::int32_t> labels;
  std::vector<Index> lines;
};

}  // namespace

bool is_ag_news_folder(const fs::path& folder) {
  return !find_file(folder, "train.csv").empty() || !find_file(folder, "test.csv").empty();
}

Dataset read_ag_news_folder(const fs::path& folder, const LoadOptions& options) {
  const Part train(folder, "train.csv");
  const Part test(folder, "test.csv");
  const Vocabulary vocabulary =
      vocabulary_for(Tokenizer::words, train.texts, options.vocabulary.get());

  Text text{.vocabulary = vocabulary.tokens(), .tokenizer = Tokenizer::words};
  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> labels;
  for (const Part* part : {&train, &test}) {
    for (std::size_t row = 0; row < part->texts.size(); ++row) {
      const std::vector<std::int32_t> words = vocabulary.encode(part->texts[row]);
      if (std::ssize(words) > max_words) {
        part->fail(row,
                   fmt::format("the text has {} words; the limit is {}", words.size(), max_words));
      }
      tokens.insert(tokens.end(), words.begin(), words.end());
      text.lengths.push_back(static_cast<std::int32_t>(words.size()));
    }
    labels.insert(labels.end(), part->labels.begin(), part->labels.end());
  }
  Dataset data = text_dataset(std::move(text), tokens, labels, std::ssize(train.texts));
  data.classes = std::ranges::max(labels) + 1;
  for (Index label = 1; label <= data.classes; ++label)
    data.class_names.push_back(fmt::to_string(label));
  return data;
}

Dataset load_ag_news(const LoadOptions& options) {
  constexpr Source source{
      "ag-news",
      "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/"};
  std::vector<PublishedFile> files{
      {"train.csv", {40'000'000, "b1a00f826fdfbd249f79597b59e1dc12"}},
      {"test.csv",
       {1'857'427, "521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699"}}};
  const fs::path folder = cache_folder(source.name);
  std::erase_if(files,
                [&](const PublishedFile& file) { return !find_file(folder, file.name).empty(); });
  download(source, files, options);
  return read_ag_news_folder(folder, options);
}

}  // namespace fedengine::datasets
