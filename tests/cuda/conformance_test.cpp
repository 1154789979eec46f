#include <fedengine/tests/cuda/host_build.hpp>
#include <fedengine/tests/cuda/op_cases.hpp>

namespace fedengine::cuda_host {

TEST_CASE("the host build passes the op cases") {
  const ThreadOrder order = GENERATE(ThreadOrder::forward, ThreadOrder::reverse);
  CAPTURE(order);
  conformance::check_cuda(
      [order](const CudaOptions& options) { return Device(make_backend(options, {order})); });
}

}  // namespace fedengine::cuda_host
