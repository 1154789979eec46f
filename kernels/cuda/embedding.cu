#include <fedengine/kernels/cuda/launch.cuh>

namespace fedengine::kernels::cuda {

void provide_embedding(Backend& /*backend*/, Context& /*context*/) {}

}  // namespace fedengine::kernels::cuda
