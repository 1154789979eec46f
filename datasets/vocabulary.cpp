#include <fmt/format.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <array>

#include <fedengine/datasets/text_file.hpp>
#include <fedengine/datasets/vocabulary.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>

namespace fedengine::datasets {
namespace {

constexpr std::array<std::string_view, 2> tokenizer_names{"words", "characters"};
// A longer word stays unknown, which bounds what a model file's header has to hold.
constexpr std::size_t max_token_bytes = 100;

bool is_small(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// How many bytes at the start of `text` are an entity such as "&amp;". AG News has lost the
// ampersand of most, as in "world #39;s".
std::size_t entity_size(std::string_view text) {
  const std::size_t end = text.substr(0, 10).find(';');
  if (end == std::string_view::npos) return 0;
  std::string_view name = text.substr(0, end);
  if (name.starts_with('&')) name.remove_prefix(1);
  constexpr std::array<std::string_view, 7> names{"amp", "apos", "gt",  "hellip",
                                                  "lt",  "nbsp", "quot"};
  const bool numeric = name.starts_with('#') && std::ranges::all_of(name.substr(1), is_digit);
  return numeric || std::ranges::count(names, name) > 0 ? end + 1 : 0;
}

std::string folded(std::string_view raw) {
  // AG News breaks lines with a bare backslash, so the "n" of "a\newspaper" is no escape.
  std::string text(raw);
  for (std::size_t at = 0; (at = text.find("\\n", at)) != std::string::npos; ++at) {
    if (!is_small(text[at + 2])) text[at + 1] = ' ';
  }
  return case_folded(text);
}

enum class Kind : std::uint8_t { gap, letter, ideograph };

// Takes a character off the front of folded text.
Kind take(std::string_view& text) {
  if (const char first = text.front(); static_cast<unsigned char>(first) < 0x80) {
    text.remove_prefix(1);
    return is_small(first) || is_digit(first) ? Kind::letter : Kind::gap;
  }
  const std::int32_t code = take_character(text);
  if (code < 0 || (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK)) == 0)
    return Kind::gap;
  return u_hasBinaryProperty(code, UCHAR_IDEOGRAPHIC) != 0 ? Kind::ideograph : Kind::letter;
}

using Visit = std::function<void(std::string_view token)>;

void for_each_word(std::string_view raw, const Visit& visit) {
  const std::string text = folded(raw);
  for (std::string_view rest = text; !rest.empty();) {
    if (const std::size_t size = entity_size(rest); size > 0) {
      rest.remove_prefix(size);
      continue;
    }
    const std::string_view start = rest;
    const Kind kind = take(rest);
    if (kind == Kind::letter) {
      for (std::string_view next = rest; !next.empty() && take(next) == Kind::letter;) rest = next;
    }
    if (kind != Kind::gap) visit(start.substr(0, start.size() - rest.size()));
  }
}

void for_each_token(Tokenizer tokenizer, std::string_view text, const Visit& visit) {
  if (tokenizer == Tokenizer::words) return for_each_word(text, visit);
  while (!text.empty()) {
    const std::string_view start = text;
    take_character(text);
    visit(start.substr(0, start.size() - text.size()));
  }
}

}  // namespace

std::string_view name_of(Tokenizer tokenizer) {
  return tokenizer_names.at(static_cast<std::size_t>(tokenizer));
}

Tokenizer tokenizer_named(std::string_view name) {
  const std::vector<std::string> names(tokenizer_names.begin(), tokenizer_names.end());
  return static_cast<Tokenizer>(find_name("tokenizer", name, names));
}

Vocabulary::Vocabulary(Tokenizer tokenizer, std::vector<std::string> tokens)
    : tokenizer_(tokenizer), tokens_(std::move(tokens)) {
  if (tokens_.size() <= unknown || tokens_.size() > max_size) {
    throw InputError(
        fmt::format("a vocabulary has from 2 to {} tokens, not {}", max_size, tokens_.size()));
  }
  for (std::int32_t number = unknown + 1; number < std::ssize(tokens_); ++number) {
    numbers_.emplace(tokens_[number], number);
  }
}

Vocabulary Vocabulary::learn(Tokenizer tokenizer, std::span<const std::string> texts) {
  Numbers counts;
  const Visit tally = [&](std::string_view token) {
    if (const auto found = counts.find(token); found != counts.end()) {
      ++found->second;
    } else if (token.size() <= max_token_bytes) {
      counts.emplace(token, 1);
    }
  };
  for (const std::string& text : texts) for_each_token(tokenizer, text, tally);

  std::vector<std::pair<std::int32_t, std::string_view>> ranked;
  for (const auto& [token, count] : counts) {
    if (count > 1 || tokenizer == Tokenizer::characters) ranked.emplace_back(-count, token);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> tokens{"<pad>", "<unk>"};
  ranked.resize(std::min(ranked.size(), max_size - tokens.size()));
  for (const auto& entry : ranked) tokens.emplace_back(entry.second);
  return {tokenizer, std::move(tokens)};
}

std::vector<std::int32_t> Vocabulary::encode(std::string_view text) const {
  std::vector<std::int32_t> encoded;
  for_each_token(tokenizer_, text, [&](std::string_view token) {
    const auto found = numbers_.find(token);
    encoded.push_back(found == numbers_.end() ? unknown : found->second);
  });
  return encoded;
}

Vocabulary vocabulary_for(Tokenizer tokenizer, std::span<const std::string> texts,
                          const Vocabulary* given) {
  if (given == nullptr) return Vocabulary::learn(tokenizer, texts);
  if (given->tokenizer() != tokenizer) {
    throw InputError(fmt::format("the model's vocabulary is of {}, but the data is read as {}",
                                 name_of(given->tokenizer()), name_of(tokenizer)));
  }
  return *given;
}

}  // namespace fedengine::datasets
