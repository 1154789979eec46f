#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {

void add_recurrent(kernels::Backend& /*reference*/, Cases& /*cases*/) {}

}  // namespace fedengine::conformance
