#include <unordered_map>

#include <fedengine/datasets/speakers.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/datasets/text_file.hpp>

namespace fedengine::datasets {

std::shared_ptr<const Sources> speakers_of(std::string_view text, Index window, Index count) {
  constexpr std::size_t longest_name = 40;
  auto sources = std::make_shared<Sources>();
  std::unordered_map<std::string, std::int32_t> numbers;  // By name in lower case.
  std::int32_t speaker = -1;
  Index paragraphs = 0;
  Index speeches = 0;
  Index characters = 0;
  for (bool after_blank = true; !text.empty();) {
    const std::string_view rest = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(rest.size());
    const std::string_view line = trimmed(rest.substr(0, rest.find('\n')));
    if (std::exchange(after_blank, line.empty()) && !line.empty()) {
      ++paragraphs;
      if (line.ends_with(':') && line.size() > 1 && line.size() <= longest_name) {
        const std::string_view name = trimmed(line.substr(0, line.size() - 1));
        const auto [place, is_new] = numbers.try_emplace(lower_case(name), std::ssize(numbers));
        if (is_new) sources->names.emplace_back(name);
        speaker = place->second;
        ++speeches;
      }
    }
    // The windows whose middles have been passed.
    characters += count_characters(rest);
    sources->of_sample.resize((characters + (window - 1) / 2) / window, speaker);
  }
  sources->of_sample.resize(count, speaker);
  return 2 * speeches > paragraphs && numbers.size() > 1 ? sources : nullptr;
}

}  // namespace fedengine::datasets
