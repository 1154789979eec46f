#include <dlfcn.h>

#include <memory>
#include <stdexcept>
#include <string>

#include <fedengine/tests/cuda/op_cases.hpp>

namespace fedengine {
namespace {

bool means_no_gpu(const std::string& cause) {
  return cause.starts_with("no NVIDIA driver") || cause.starts_with("the NVIDIA driver finds no");
}

TEST_CASE("the module loads, hides its CUDA runtime, and starts unless there is no GPU") {
  void* module = dlopen("libfedengine_cuda.so", RTLD_NOW);
  REQUIRE(module != nullptr);
  CHECK(dlsym(module, "cudaFuncGetAttributes") == nullptr);
  const auto create = reinterpret_cast<decltype(&fedengine_create_cuda_backend)>(
      dlsym(module, "fedengine_create_cuda_backend"));
  REQUIRE(create != nullptr);
  try {
    const std::unique_ptr<kernels::Backend> backend(create({}));
    CHECK(backend->total_memory() > 0);
  } catch (const std::runtime_error& error) {
    INFO(error.what());
    CHECK(means_no_gpu(error.what()));
  }
}

TEST_CASE("a GPU passes the op cases", "[.][card]") {
  const DeviceChoice choice = choose_device("auto");
  if (choice.device.is_host() && means_no_gpu(choice.reason)) {
    WARN("there is no GPU to test: " << choice.reason);
    return;
  }
  conformance::check_cuda(GENERATE(Precision::fp32, Precision::tf32), Device::cuda);
}

}  // namespace
}  // namespace fedengine
