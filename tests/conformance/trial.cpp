#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <new>
#include <stdexcept>

#include <fedengine/tests/conformance/trial.hpp>

namespace fedengine::conformance {
namespace {

constexpr Index guard = 64;  // Elements on each side of an array.

template <class T>
T read(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

double number_at(const std::byte* bytes, bool floats, Index element) {
  if (floats) return read<float>(bytes);
  if (element == 1) return read<std::uint8_t>(bytes);
  return element == 4 ? read<std::int32_t>(bytes) : static_cast<double>(read<std::int64_t>(bytes));
}

}  // namespace

bool Tolerance::accepts(Index at, double got, double wanted) const {
  const bool close = std::isfinite(wanted)
                         ? std::abs(got - wanted) <= absolute + relative * std::abs(wanted)
                         : got == wanted || (std::isnan(got) && std::isnan(wanted));
  return close || (excuse && excuse(at, got));
}

std::vector<float> Trial::uniform(Index count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) value = random_.uniform(low, high);
  return values;
}

std::vector<float> Trial::whole(Index count, Index low, Index high) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(low + random_.below(high - low + 1));
  return values;
}

double Trial::sum_error(Index terms) { return 2 * roundoff * static_cast<double>(terms + 8); }

double Trial::product_error(Index terms) const {
  // TF32 keeps ten bits of each factor, so a product is off by up to 2^-9, again at random.
  return precision_ == Precision::fp32 ? 0 : 2 * 0x1p-9 * std::sqrt(static_cast<double>(terms));
}

Array<std::byte> Trial::place(Block block, const void* values) {
  block.first = guard + (misaligned_ ? 1 + std::ssize(blocks_) % 3 : 0);
  std::vector<std::byte>& bytes = block.on_reference;
  bytes.assign((block.first + block.count + guard) * block.element, std::byte{blank_byte});
  for (std::size_t at = 0; block.floats && at < bytes.size(); at += sizeof(float)) {
    std::memcpy(&bytes[at], &blank_float, sizeof(float));
  }
  const Index offset = block.first * block.element;
  if (values != nullptr) std::memcpy(&bytes[offset], values, block.count * block.element);

  // Not from a pool, so that a sanitiser knows where the block ends.
  kernels::Backend* backend = &device_.backend();
  auto* memory = static_cast<std::byte*>(backend->allocate(bytes.size()));
  if (memory == nullptr) throw std::bad_alloc();
  block.on_device.reset(memory, [backend](std::byte* used) { backend->release(used); });
  backend->upload(memory, bytes.data(), bytes.size());
  return {&blocks_.emplace_back(std::move(block)).on_reference[offset], memory + offset};
}

void Trial::compare() const {
  for (const Block& block : blocks_) compare(block);
}

void Trial::compare(const Block& block) const {
  std::vector<std::byte> bytes(block.on_reference.size());
  device_.backend().download(bytes.data(), block.on_device.get(), bytes.size());
  if (std::memcmp(bytes.data(), block.on_reference.data(), bytes.size()) == 0) return;

  const auto is_blank = [&](const std::byte* element) {
    return block.floats &&
           read<std::uint32_t>(element) == std::bit_cast<std::uint32_t>(blank_float);
  };
  const Tolerance& tolerance = block.tolerance;
  for (Index at = -block.first; at < block.count + guard; ++at) {
    const std::byte* theirs = &bytes[(block.first + at) * block.element];
    const std::byte* ours = &block.on_reference[(block.first + at) * block.element];
    if (std::memcmp(theirs, ours, block.element) == 0) continue;

    const double got = number_at(theirs, block.floats, block.element);
    const double wanted = number_at(ours, block.floats, block.element);
    std::string fault;
    if (at < 0 || at >= block.count || is_blank(ours)) {
      fault = fmt::format("is not the kernel's to write, but became {:.9g}", got);
    } else if (is_blank(theirs)) {
      fault = fmt::format("was not written, or came from unwritten memory; wanted {:.9g}", wanted);
    } else if (block.floats ? !tolerance.accepts(at, got, wanted)
                            : !tolerance.excuse || !tolerance.excuse(at, got)) {
      fault = fmt::format("is {:.9g}; wanted {:.9g} within {:.2g}", got, wanted,
                          tolerance.absolute + tolerance.relative * std::abs(wanted));
    }
    if (!fault.empty()) {
      throw std::runtime_error(fmt::format("{}[{}] of {} {}", block.name, at, block.count, fault));
    }
  }
}

std::vector<float> spread(const std::vector<float>& values, Index size, Index stride) {
  const Index rows = std::ssize(values) / size;
  std::vector<float> apart((rows - 1) * stride + size, blank_float);
  for (Index i = 0; i < rows * size; ++i) apart[i / size * stride + i % size] = values[i];
  return apart;
}

}  // namespace fedengine::conformance
