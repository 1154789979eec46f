#include <dlfcn.h>
#include <fmt/format.h>

#include <map>
#include <mutex>
#include <vector>

#include <fedengine/engine/device.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/kernels/cpu_backend.hpp>

namespace fedengine {
namespace {

// Never destroyed: tensors in static storage, and the driver's own exit handlers, may come later.
kernels::Backend* keep(std::unique_ptr<kernels::Backend> backend) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<std::unique_ptr<kernels::Backend>>;
  const std::scoped_lock lock(mutex);
  return kept->emplace_back(std::move(backend)).get();
}

kernels::Backend* fastest_cpu() {
  static auto* const backend = keep(kernels::make_cpu_backend(kernels::instruction_sets().front()));
  return backend;
}

std::unique_ptr<kernels::Backend> load_cuda(const CudaOptions& options) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw std::runtime_error("no NVIDIA driver was found");
  }
  // Found on the program's run path, which the build sets.
  void* module = dlopen("libfedengine_cuda.so", RTLD_NOW);
  void* create = module != nullptr ? dlsym(module, "fedengine_create_cuda_backend") : nullptr;
  if (create == nullptr) {
    throw std::runtime_error(fmt::format(
        "there is an NVIDIA driver, but fedengine's CUDA module was not built or did not load: {}",
        dlerror()));  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread
  }
  return std::unique_ptr<kernels::Backend>(
      reinterpret_cast<decltype(&fedengine_create_cuda_backend)>(create)(options));
}

}  // namespace

Device::Device() : backend_(fastest_cpu()) {}

Device::Device(std::unique_ptr<kernels::Backend> backend) : backend_(keep(std::move(backend))) {}

Device Device::cuda(const CudaOptions& options) {
  static std::mutex mutex;
  static std::map<std::pair<Precision, ConvPath>, Device> devices;
  const std::scoped_lock lock(mutex);
  const std::pair key(options.precision, options.conv_path);
  if (!devices.contains(key)) devices.emplace(key, Device(load_cuda(options)));
  return devices.at(key);
}

DeviceChoice choose_device(std::string_view name, const CudaOptions& options) {
  if (name == "cpu") return {Device::cpu(), "as asked"};
  if (name != "cuda" && name != "auto") {
    throw InputError(fmt::format("the device must be auto, cpu or cuda, not '{}'", name));
  }
  try {
    return {Device::cuda(options), name == "cuda" ? "as asked" : "a GPU was found"};
  } catch (const std::runtime_error& error) {
    if (name == "cuda") throw InputError(fmt::format("cannot use CUDA: {}", error.what()));
    return {Device::cpu(), error.what()};
  }
}

}  // namespace fedengine
