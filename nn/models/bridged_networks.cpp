#include <fedengine/nn/models/family.hpp>

namespace fedengine::nn {

ModelFamily bridged_networks() { return {}; }

}  // namespace fedengine::nn
