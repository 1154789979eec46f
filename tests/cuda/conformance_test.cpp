#include <fedengine/tests/cuda/host_build.hpp>
#include <fedengine/tests/cuda/op_cases.hpp>

// A kernel has the same barriers in either precision, so each precision takes one order of threads.
// The cases are hidden so that CMake can run them beside the other tests.
namespace fedengine::cuda_host {
namespace {

void check_op_cases(Precision precision, ThreadOrder order) {
  conformance::check_cuda(precision, [order](const CudaOptions& options) {
    return Device(make_backend(options, {order}));
  });
}

TEST_CASE("the host build passes the op cases in float32", "[.fp32]") {
  check_op_cases(Precision::fp32, ThreadOrder::forward);
}

TEST_CASE("the host build passes the op cases in TF32", "[.tf32]") {
  check_op_cases(Precision::tf32, ThreadOrder::reverse);
}

}  // namespace
}  // namespace fedengine::cuda_host
