#include <fedengine/nn/models/family.hpp>

namespace fedengine::nn {

ModelFamily belief_networks() { return {}; }

}  // namespace fedengine::nn
