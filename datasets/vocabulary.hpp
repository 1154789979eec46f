#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace fedengine::datasets {

/// How UTF-8 is cut into tokens.
enum class Tokenizer : std::uint8_t {
  /// Runs of letters and digits, and single ideographs, case-folded (Unicode's NFKC_Casefold).
  /// Punctuation, backslash escapes and HTML entities only part them.
  words,
  characters,  ///< Code points, as they are.
};

std::string_view name_of(Tokenizer tokenizer);
/// Throws InputError if there is none.
Tokenizer tokenizer_named(std::string_view name);

/// Turns texts into the numbers that a model reads:
///
///     Vocabulary(data.text->tokenizer, data.text->vocabulary).encode("Stocks fell")
class Vocabulary {
 public:
  static constexpr std::int32_t unknown = 1;
  static constexpr std::size_t max_size = 32'000;

  /// `tokens` are by number. The first two stand for padding and for whatever is unknown.
  Vocabulary(Tokenizer tokenizer, std::vector<std::string> tokens);

  /// The commonest tokens of `texts`, by falling count and then by their bytes. A word that occurs
  /// once is left out, so that training meets the unknown token about as often as testing does.
  static Vocabulary learn(Tokenizer tokenizer, std::span<const std::string> texts);

  std::vector<std::int32_t> encode(std::string_view text) const;

  Tokenizer tokenizer() const { return tokenizer_; }
  const std::vector<std::string>& tokens() const { return tokens_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's
  };
  using Numbers = std::unordered_map<std::string, std::int32_t, Hash, std::equal_to<>>;

  Tokenizer tokenizer_;
  std::vector<std::string> tokens_;
  Numbers numbers_;
};

/// `given` if there is one, and otherwise the one learnt from `texts`. Throws InputError if `given`
/// is another tokeniser's.
Vocabulary vocabulary_for(Tokenizer tokenizer, std::span<const std::string> texts,
                          const Vocabulary* given);

}  // namespace fedengine::datasets
