// The module itself, and the conversions that its parts share.

#include <system_error>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/safetensors.hpp>
#include <fedengine/federated/metrics.hpp>
#include <fedengine/tools/cli/config_file.hpp>
#include <fedengine/tools/python/binding.hpp>

namespace fedengine::python {
namespace {

DType type_of(const Numbers& numbers) {
  if (numbers.dtype() == nb::dtype<float>()) return DType::float32;
  if (numbers.dtype() == nb::dtype<std::uint8_t>()) return DType::uint8;
  if (numbers.dtype() == nb::dtype<std::int64_t>()) return DType::int64;
  throw nb::type_error("wanted an array of float32, uint8 or int64");
}

template <class Number>
nb::object array_of(const Tensor& tensor) {
  auto values = std::make_unique<std::vector<Number>>(tensor.to_vector<Number>());
  Number* const first = values->data();
  const nb::capsule owner(values.release(), [](void* owned) noexcept {
    delete static_cast<std::vector<Number>*>(owned);
  });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy, Number>(first, shape.size(), shape.data(), owner).cast();
}

std::string string_of(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

// Other exceptions go on to nanobind's own translator.
void translate(const std::exception_ptr& failure, void* /*payload*/) {
  const auto ours = [](const char* name, const std::exception& error) {
    const nb::object type = nb::module_::import_("fedengine._errors").attr(name);
    PyErr_SetObject(type.ptr(), to_text(error.what()).ptr());
  };
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    ours("InputError", error);
  } catch (const federated::Diverged& error) {
    ours("DivergedError", error);
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError,
                    nb::make_tuple(error.code().value(), to_text(error.what())).ptr());
  }
}

void save(const std::filesystem::path& path, const Weights& weights,
          const std::map<std::string, std::string>& metadata) {
  const nb::gil_scoped_release released;
  save_safetensors(path, {tensors_of(weights), metadata});
}

}  // namespace

datasets::Array view_of(const std::optional<Numbers>& numbers) {
  if (!numbers) return {};
  return {numbers->data(), type_of(*numbers),
          Shape(std::span(numbers->shape_ptr(), numbers->ndim()))};
}

NamedTensors tensors_of(const Weights& weights) {
  NamedTensors tensors;
  for (const auto& [name, numbers] : weights) {
    if (numbers.size() == 0) throw InputError("'" + name + "' is empty");
    const datasets::Array array = view_of(numbers);
    const Tensor& tensor = tensors[name] = Tensor::empty(array.shape, {}, array.dtype);
    tensor.upload({static_cast<const std::byte*>(array.values), numbers.nbytes()});
  }
  return tensors;
}

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::uint8) return array_of<std::uint8_t>(tensor);
  return tensor.dtype() == DType::int32 ? array_of<std::int32_t>(tensor) : array_of<float>(tensor);
}

nb::dict to_dict(const NamedTensors& tensors, const Layout& layout) {
  nb::dict arrays;
  for (const Slot& slot : layout.slots())
    arrays[slot.name.c_str()] = to_numpy(tensors.at(slot.name));
  return arrays;
}

nb::str to_text(const std::string& bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.c_str(), std::ssize(bytes), "replace"));
}

cli::Request request_of(const nb::dict& options, bool central) {
  cli::Request request;
  if (options.contains("config"))
    request = cli::read_config_file(string_of(options["config"]), central);
  for (const auto [key, value] : options) {
    const auto name = nb::cast<std::string>(key);
    if (name == "config") continue;
    if (name != cli::out_name) cli::find_option(name, central);
    cli::Given& given = request[name] = {.is_array = nb::isinstance<nb::list>(value)};
    if (given.is_array) {
      for (const nb::handle item : value) given.items.push_back(string_of(item));
    } else {
      given.items.push_back(string_of(value));
    }
  }
  return request;
}

std::mutex& gpu_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace fedengine::python

NB_MODULE(_core, core) {  // NOLINT: the macro's names and signature are Python's
  using namespace fedengine::python;
  nb::register_exception_translator(translate);
  core.attr("version") = FEDENGINE_VERSION;
  core.def("save", save);
  bind_commands(core);
  bind_model(core);
}
