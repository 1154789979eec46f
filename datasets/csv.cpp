#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <fedengine/datasets/csv.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/datasets/text_file.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

constexpr Index max_header_line = 100;
constexpr std::size_t max_columns = 1 << 20;

}  // namespace

CsvReader::CsvReader(std::filesystem::path path, const std::vector<std::string>& columns,
                     std::size_t max_bytes, Header header)
    : path_(std::move(path)), text_(read_text(path_, max_bytes)) {
  find_header(columns, header);
}

void CsvReader::find_header(const std::vector<std::string>& columns, Header header) {
  std::vector<std::string> fewest_missing = columns;
  Index closest_line = 0;
  for (Index line = 1; line <= max_header_line && at_ < text_.size(); ++line) {
    const std::size_t start = at_;
    for (const char separator : {',', ';', '\t', '|'}) {
      separator_ = separator;
      at_ = start;
      next_line_ = line;
      if (!split_row()) continue;
      if (header == Header::optional && cells_.size() > 1 && whole_number(cells_.front())) {
        return do_without_header(columns.size());
      }
      for (std::string& name : cells_) name = lower_case(name);
      std::vector<std::string> missing = columns;
      std::erase_if(missing, [&](auto& name) { return std::ranges::count(cells_, name) > 0; });
      if (missing.empty()) {
        for (const std::string& name : columns) {
          if (std::ranges::count(cells_, name) > 1) fail(fmt::format("two columns are '{}'", name));
          positions_.push_back(std::ranges::find(cells_, name) - cells_.begin());
        }
        width_ = cells_.size();
        return;
      }
      if (missing.size() < fewest_missing.size()) {
        fewest_missing = missing;
        closest_line = line;
      }
    }
    at_ = std::min(text_.find('\n', start), text_.size()) + 1;
  }
  if (header == Header::optional && closest_line == 0) {
    separator_ = ',';
    return do_without_header(columns.size());
  }
  if (closest_line > 0) {
    fail(closest_line, fmt::format("the header has no column '{}'; it needs {}",
                                   fewest_missing.front(), fmt::join(columns, ", ")));
  }
  throw_bad_file(path_, fmt::format("found no header with the columns {}; wanted CSV in UTF-8",
                                    fmt::join(columns, ", ")));
}

void CsvReader::do_without_header(std::size_t columns) {
  at_ = 0;
  next_line_ = 1;
  for (width_ = 0; width_ < columns; ++width_) positions_.push_back(width_);
}

bool CsvReader::next_row() {
  while (at_ < text_.size()) {
    if (!split_row()) fail("a quoted cell is not closed, or has text after its closing quote");
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() > width_) {
      fail(fmt::format("the row has {} cells and the table {}; quote a cell that holds a {}",
                       cells_.size(), width_, excerpt({&separator_, 1})));
    }
    if (!cells_.empty()) return true;
  }
  return false;
}

std::string_view CsvReader::cell(std::size_t column) const {
  const std::size_t position = positions_.at(column);
  return position < cells_.size() ? cells_[position] : std::string_view();
}

bool CsvReader::split_row() {
  line_ = next_line_++;
  cells_.clear();
  do {
    if (cells_.size() == max_columns) fail(fmt::format("it has more than {} cells", max_columns));
    std::string& cell = cells_.emplace_back();
    while (text_[at_] == ' ') ++at_;
    if (text_[at_] != '"') {
      cell = read_unquoted();
    } else if (!read_quoted(cell)) {
      return false;
    }
  } while (text_[at_++] == separator_);  // Past the last row lies the string's terminator.
  return true;
}

bool CsvReader::read_quoted(std::string& cell) {
  while (true) {
    const std::size_t close = text_.find('"', ++at_);
    if (close == std::string::npos) return false;
    cell.append(text_, at_, close - at_);
    at_ = close + 1;
    if (text_[at_] != '"') break;
    cell += '"';  // It was doubled.
  }
  next_line_ += std::ranges::count(cell, '\n');
  cell = std::string(trimmed(cell));
  return read_unquoted().empty();
}

std::string_view CsvReader::read_unquoted() {
  const std::size_t start = at_;
  while (at_ < text_.size() && text_[at_] != separator_ && text_[at_] != '\n') ++at_;
  return trimmed(std::string_view(text_).substr(start, at_ - start));
}

void CsvReader::fail(Index line, std::string_view cause) const {
  throw_bad_file(path_, fmt::format("line {}: {}", line, cause));
}

std::string_view without_zero_fraction(std::string_view cell) {
  const std::size_t point = cell.find_first_not_of("0123456789");
  if (point == 0 || point == std::string_view::npos) return cell;
  const std::string_view fraction = cell.substr(point + 1);
  const bool zero = (cell[point] == '.' || cell[point] == ',') && !fraction.empty() &&
                    fraction.find_first_not_of('0') == std::string_view::npos;
  return zero && fraction.size() != 3 ? cell.substr(0, point) : cell;
}

std::optional<Index> whole_number(std::string_view cell) {
  if (cell.find_first_of("eE") == std::string_view::npos) {
    return parse_number<Index>(without_zero_fraction(cell));
  }
  const double value = parse_number<double>(cell).value_or(NAN);
  if (value != std::trunc(value) || std::abs(value) > 0x1p53) return std::nullopt;
  return static_cast<Index>(value);
}

}  // namespace fedengine::datasets
