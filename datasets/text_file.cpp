#include <fmt/format.h>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include <fedengine/datasets/input_file.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/datasets/text_file.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

// Normalising sorts a letter's marks, in a time that grows with the square of their number.
constexpr Index max_marks = 1000;

void apply_byte_order_mark(std::string& text) {
  const auto size = static_cast<std::int32_t>(text.size());
  std::int32_t mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(text.data(), size, &mark, &status);
  if (encoding == nullptr) return;
  if (std::string_view(encoding) == "UTF-8") {
    text.erase(0, mark);
  } else if (std::string_view(encoding).ends_with('E')) {  // UTF-16LE and the like.
    const icu::UnicodeString decoded(text.data() + mark, size - mark, encoding);
    text.clear();
    decoded.toUTF8String(text);
  }
}

// Turns CRLF and CR into LF.
void unify_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) return;
  std::size_t kept = 0;
  char previous = 0;
  for (const char letter : text) {
    if (letter != '\n' || previous != '\r') text[kept++] = letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  text.resize(kept);
}

bool is_ascii(std::string_view text) {
  // Without an early exit, so that it is vectorised.
  return std::accumulate(text.begin(), text.end(), std::uint8_t{0}, std::bit_or<std::uint8_t>()) <
         0x80;
}

void check(UErrorCode status) {
  if (status <= U_ZERO_ERROR) return;
  throw std::runtime_error(fmt::format("cannot normalise text: {}", u_errorName(status)));
}

using Form = const icu::Normalizer2* (*)(UErrorCode&);

const icu::Normalizer2& normalizer_of(Form form) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = form(status);
  check(status);
  return *normalizer;
}

std::string normalized(std::string_view text, Form form) {
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  UErrorCode status = U_ZERO_ERROR;
  normalizer_of(form).normalizeUTF8(0, text, sink, nullptr, status);
  check(status);
  return result;
}

void check_characters(const std::filesystem::path& path, std::string_view text) {
  const icu::Normalizer2& folder = normalizer_of(icu::Normalizer2::getNFKCCasefoldInstance);
  Index marks = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t at = text.size() - rest.size();
    const std::int32_t code = take_character(rest);
    marks = code < 0x80 || folder.hasBoundaryBefore(code) != 0 ? 0 : marks + 1;
    if (code > 0 && marks <= max_marks) continue;
    const std::string cause =
        code > 0 ? fmt::format("a letter has more than the limit of {} marks", max_marks)
                 : fmt::format("the byte 0x{:02X} is not text; save the file in UTF-8",
                               static_cast<unsigned char>(text[at]));
    const Index line = std::ranges::count(text.substr(0, at), '\n') + 1;
    throw_bad_file(path, fmt::format("line {}: {}", line, cause));
  }
}

}  // namespace

std::string read_text(const std::filesystem::path& path, std::size_t max_bytes) {
  InputFile file(path);
  std::error_code unknown;
  const std::size_t stored = std::filesystem::file_size(path, unknown);
  const auto check_size = [&](std::size_t size) {
    if (size > max_bytes)
      file.fail(fmt::format("it holds more than the limit of {} MiB", max_bytes >> 20));
  };
  if (!unknown) check_size(stored);
  std::string text = file.read_rest(max_bytes);
  apply_byte_order_mark(text);
  check_size(text.size());  // UTF-16 can grow.
  unify_line_ends(text);
  if (is_ascii(text) && text.find('\0') == std::string::npos) return text;
  check_characters(path, text);
  return normalized(text, icu::Normalizer2::getNFCInstance);
}

std::string case_folded(std::string_view text) {
  return is_ascii(text) ? lower_case(text)
                        : normalized(text, icu::Normalizer2::getNFKCCasefoldInstance);
}

std::int32_t take_character(std::string_view& text) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  std::size_t size = 0;
  UChar32 code = 0;
  U8_NEXT(bytes, size, text.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's
  text.remove_prefix(size);
  return code;
}

Index count_characters(std::string_view text) {
  if (is_ascii(text)) return std::ssize(text);
  Index count = 0;
  for (; !text.empty(); ++count) take_character(text);
  return count;
}

}  // namespace fedengine::datasets
