#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <fedengine/datasets/csv.hpp>

namespace fedengine::datasets {

/// A cell, kept for a message. Its line is 0 if there is none.
struct Example {
  Index line = 0;
  std::string text;
};

/// One column of a Sheet. Set `kind` and `need` before it is read.
struct Column {
  enum class Kind : std::uint8_t {
    ignored,
    unknown,  ///< Reading makes it one of the next three.
    numbers,
    categories,
    too_varied,  ///< Texts, of which only the first few thousand values were kept.
  };
  /// Which rows are left out for their cell in this column.
  enum class Need : std::uint8_t { nothing, not_missing, not_empty };

  struct Value {
    std::string key;  ///< Its category_key().
    Example first;
    std::string spelling;  ///< The commonest.
    Index spelling_uses = 0;
  };

  std::string name;  ///< Its column_key(), or empty.
  Kind kind = Kind::ignored;
  Need need = Need::nothing;

  std::vector<float> numbers;          ///< By row, with NaN where one is missing.
  std::vector<Value> values;           ///< The different categories.
  std::vector<std::int32_t> value_of;  ///< By row, with -1 where one is missing.
  Index missing = 0;
  Example other_spelling;  ///< One that was taken for an earlier value in another letter case.
};

/// A CSV file with a header, as columns of numbers and of categories.
class Sheet {
 public:
  static constexpr std::size_t max_bytes = std::size_t{2000} << 20;
  static constexpr std::size_t max_columns = 100'000;

  /// Finds the header, which has the columns `needed`.
  Sheet(const std::filesystem::path& path, const std::vector<std::string>& needed,
        CsvReader::Header header);

  std::vector<Column>& columns() { return columns_; }
  bool has(const std::string& name) const { return places_.contains(name); }
  /// Throws InputError unless just one column has this column_key().
  Column& column(const std::string& name);

  /// Reads the columns that are not ignored. Throws InputError, with the line, if a row is short,
  /// numbers have a word among them, or their decimal mark is in doubt.
  void read();
  Index rows() const { return rows_; }

  /// Keeps a line, which will start with the file's name, about something that was done to it.
  void note(std::string_view what);
  /// The same with a list, of which it shows the start. There is no line if that is empty.
  void note(std::string_view what, const std::vector<std::string>& items);
  const std::vector<std::string>& notes() const { return notes_; }

  const std::filesystem::path& path() const { return path_; }
  [[noreturn]] void fail(Index line, std::string_view cause) const { reader_.fail(line, cause); }

 private:
  class Filler;
  void fill(std::vector<Filler>& fillers);
  bool repeats_header() const;

  std::filesystem::path path_;
  CsvReader reader_;
  std::vector<Column> columns_;
  std::multimap<std::string, std::size_t> places_;
  Index rows_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace fedengine::datasets
