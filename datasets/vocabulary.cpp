#include <fmt/format.h>

#include <array>

#include <fedengine/datasets/tokens.hpp>
#include <fedengine/datasets/vocabulary.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/names.hpp>

namespace fedengine::datasets {
namespace {

constexpr std::array<std::string_view, 2> tokenizer_names{"words", "characters"};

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
  Corpus corpus(tokenizer);
  for (const std::string& text : texts) corpus.add(text);
  return corpus.vocabulary(corpus.size());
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
