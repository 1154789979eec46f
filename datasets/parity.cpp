#include <fmt/format.h>

#include <bit>
#include <charconv>

#include <fedengine/datasets/parity.hpp>
#include <fedengine/engine/error.hpp>

namespace fedengine::datasets {
namespace {

template <class Given>
[[noreturn]] void refuse_bits(const Given& given) {
  throw InputError(fmt::format("parity takes from 1 to {} bits, as in parity:7, not '{}'",
                               max_parity_bits, given));
}

}  // namespace

Dataset parity(Index bits) {
  if (bits < 1 || bits > max_parity_bits) refuse_bits(bits);
  const Index patterns = Index{1} << bits;
  std::vector<std::uint8_t> inputs;
  std::vector<std::int32_t> labels;
  for (Index sample = 0; sample < 2 * patterns; ++sample) {
    const auto pattern = static_cast<std::uint32_t>(sample % patterns);
    for (Index bit = 0; bit < bits; ++bit) inputs.push_back((pattern >> bit & 1U) * 255);
    labels.push_back(std::popcount(pattern) % 2);
  }
  return {.name = fmt::format("parity:{}", bits),
          .sample_shape = {bits},
          .inputs = Tensor::from(inputs, {2 * patterns, bits}),
          .labels = Tensor::from(labels, {2 * patterns}),
          .train_size = patterns,
          .classes = 2,
          .scaling = {2.0F / 255, -1}};
}

Dataset parity_named(std::string_view name) {
  const std::string_view text = name.substr(name.find(':') + 1);
  Index bits = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), bits);
  if (parsed.ec != std::errc() || parsed.ptr != text.end()) refuse_bits(text);
  return parity(bits);
}

}  // namespace fedengine::datasets
