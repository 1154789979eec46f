// The format: a header's length in 8 bytes, that header in JSON, then the tensors end to end.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/engine/json_depth.hpp>
#include <fedengine/engine/safetensors.hpp>
#include <fedengine/engine/safetensors_writer.hpp>

namespace fedengine {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr std::uint64_t max_header_bytes = 16 << 20;
constexpr int max_nesting = 3;  // The header, a tensor's entry, its shape.
constexpr std::string_view metadata_key = "__metadata__";

float from_float64(std::uint64_t bits) { return static_cast<float>(std::bit_cast<double>(bits)); }

float from_bfloat16(std::uint64_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
}

float from_float16(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 0x1F);
  const auto fraction = static_cast<float>(bits & 0x3FF);
  const float sign = bits >> 15 == 0 ? 1.0F : -1.0F;
  if (exponent == 0) return sign * std::ldexp(fraction, -24);
  if (exponent < 31) return sign * std::ldexp(1024 + fraction, exponent - 25);
  return fraction == 0 ? sign * std::numeric_limits<float>::infinity() : std::nanf("");
}

struct StoredType {
  std::string_view name;
  std::uint64_t width;
  DType dtype;
  float (*convert)(std::uint64_t bits) = nullptr;  // Null if the bytes are the tensor's own.

  bool holds(DType wanted) const { return convert == nullptr && dtype == wanted; }
};

// Tensors are written in this order, widest first, which keeps every one aligned.
constexpr std::array stored_types{
    StoredType{"I64", 8, DType::int64},
    StoredType{"F32", 4, DType::float32},
    StoredType{"I32", 4, DType::int32},
    StoredType{"U8", 1, DType::uint8},
    StoredType{"F64", 8, DType::float32, from_float64},
    StoredType{"F16", 2, DType::float32, from_float16},
    StoredType{"BF16", 2, DType::float32, from_bfloat16},
};

struct Entry {
  std::string name;
  const StoredType* type;
  Shape shape;
  std::uint64_t begin;
  std::uint64_t end;
};

bool is_counts(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, std::mem_fn(&Json::is_number_unsigned));
}

Entry parse_entry(const std::string& name, Json& fields) {
  const auto refuse = [&](std::string_view cause) {
    return InputError(fmt::format("tensor {} {}", excerpt(name), cause));
  };
  if (!fields.is_object() || !fields["dtype"].is_string() || !is_counts(fields["shape"]) ||
      !is_counts(fields["data_offsets"]) || fields["data_offsets"].size() != 2) {
    throw refuse("needs a dtype, a shape and two data_offsets");
  }
  const auto dtype = fields["dtype"].get<std::string>();
  const auto* type = std::ranges::find(stored_types, dtype, &StoredType::name);
  if (type == stored_types.end()) {
    throw refuse(
        fmt::format("has type {}; wanted F32, F64, F16, BF16, I32, I64 or U8", excerpt(dtype)));
  }
  if (fields["shape"].size() > kernels::max_rank) {
    throw refuse(fmt::format("has more than {} axes", kernels::max_rank));
  }

  Entry entry{name, type, {}, fields["data_offsets"][0], fields["data_offsets"][1]};
  std::uint64_t bytes = type->width;
  for (const std::uint64_t size : fields["shape"]) {
    if (size == 0) throw refuse("has no elements");
    if (__builtin_mul_overflow(bytes, size, &bytes)) throw refuse("is too large");
    entry.shape.push_back(static_cast<Index>(size));
  }
  if (entry.end < entry.begin || entry.end - entry.begin != bytes) {
    throw refuse(fmt::format("needs {} bytes, but its offsets are {} and {}", bytes, entry.begin,
                             entry.end));
  }
  return entry;
}

// Sorts the entries, and checks that they cover the data exactly.
void check_offsets(std::vector<Entry>& entries, std::uint64_t data_bytes) {
  std::ranges::sort(entries, {}, &Entry::begin);
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      throw InputError(fmt::format("tensor {} {}", excerpt(entry.name),
                                   entry.begin < end ? "overlaps another" : "follows a gap"));
    }
    end = entry.end;
  }
  if (end != data_bytes) {
    throw InputError(fmt::format("it is {}: its header lists {} bytes of tensors, and it holds {}",
                                 end > data_bytes ? "truncated" : "too long", end, data_bytes));
  }
}

void read_bytes(std::istream& in, void* to, std::uint64_t count) {
  if (!in.read(static_cast<char*>(to), static_cast<std::streamsize>(count))) {
    throw InputError(in.eof() ? "it is too short to be a safetensors file" : std::strerror(errno));
  }
}

Tensor read_tensor(std::istream& in, const Entry& entry) {
  Tensor tensor = Tensor::empty(entry.shape, {}, entry.type->dtype);
  if (entry.type->convert == nullptr) {
    read_bytes(in, tensor.bytes(), entry.end - entry.begin);
    return tensor;
  }
  for (float& value : std::span(tensor.data(), tensor.numel())) {
    std::uint64_t bits = 0;
    read_bytes(in, &bits, entry.type->width);
    value = entry.type->convert(bits);
  }
  return tensor;
}

TensorFile read_tensors(std::istream& in, std::uint64_t file_bytes) {
  std::uint64_t header_bytes = 0;
  read_bytes(in, &header_bytes, sizeof header_bytes);
  if (header_bytes > max_header_bytes) {
    throw InputError(
        fmt::format("not a safetensors file, or its header is over the limit of {} MiB",
                    max_header_bytes >> 20));
  }
  std::string text(header_bytes, '\0');
  read_bytes(in, text.data(), header_bytes);
  if (nests_deeper(text, max_nesting)) throw InputError("its header is nested too deeply");
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) throw InputError("its header is not a JSON object");

  TensorFile file;
  std::vector<Entry> entries;
  for (auto& [name, fields] : header.get_ref<Json::object_t&>()) {
    if (name != metadata_key) {
      entries.push_back(parse_entry(name, fields));
    } else if (fields.is_object() && std::ranges::all_of(fields, std::mem_fn(&Json::is_string))) {
      fields.get_to(file.metadata);
    } else if (!fields.is_null()) {
      throw InputError("its metadata is not a map of strings");
    }
  }
  check_offsets(entries, file_bytes - sizeof header_bytes - header_bytes);
  for (const Entry& entry : entries) file.tensors[entry.name] = read_tensor(in, entry);
  return file;
}

std::string to_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path, const Contents& contents,
                                     const std::map<std::string, std::string>& metadata)
    : file_(path) {
  std::vector<std::string> members;
  if (!metadata.empty())
    members.push_back(fmt::format(R"("{}":{})", metadata_key, to_text(metadata)));
  for (const auto& [name, tensor] : contents) {
    if (name == metadata_key) {
      throw InputError(fmt::format("save_safetensors: no tensor may be named {}", metadata_key));
    }
    const StoredType& type = *std::ranges::find_if(
        stored_types,
        [dtype = tensor.dtype()](const StoredType& each) { return each.holds(dtype); });
    const std::size_t begin = std::exchange(bytes_left_, bytes_left_ + tensor.numel() * type.width);
    members.push_back(fmt::format(
        R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", to_text(name), type.name,
        fmt::join(tensor.shape().begin(), tensor.shape().end(), ","), begin, bytes_left_));
  }
  std::string header = fmt::format("{{{}}}", fmt::join(members, ","));
  header.resize(kernels::round_up(std::ssize(header), 8), ' ');
  const std::uint64_t length = header.size();
  file_.write(std::as_bytes(std::span(&length, 1)));
  file_.write(std::as_bytes(std::span(header)));
}

void SafetensorsWriter::write(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.numel() * size_of(tensor.dtype()));
  tensor.download(bytes);
  file_.write(bytes);
  bytes_left_ -= bytes.size();
}

void SafetensorsWriter::commit() {
  if (bytes_left_ != 0) throw std::logic_error("the tensors were not those of the file's header");
  file_.commit();
}

void save_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  SafetensorsWriter::Contents contents;
  for (const StoredType& type : stored_types) {
    for (const auto& named : file.tensors) {
      if (type.holds(named.second.dtype())) contents.emplace_back(named);
    }
  }
  SafetensorsWriter writer(path, contents, file.metadata);
  for (const auto& [name, tensor] : contents) writer.write(tensor);
  writer.commit();
}

TensorFile load_safetensors(const std::filesystem::path& path) {
  std::error_code failure;
  const std::uint64_t bytes = std::filesystem::file_size(path, failure);
  if (failure) throw_bad_file(path, failure.message());
  std::ifstream in(path, std::ios::binary);
  if (!in) throw_bad_file(path, std::strerror(errno));
  try {
    return read_tensors(in, bytes);
  } catch (const InputError& error) {
    throw_bad_file(path, error.what());
  }
}

}  // namespace fedengine
