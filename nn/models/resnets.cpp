#include <fedengine/nn/models/family.hpp>

namespace fedengine::nn {

ModelFamily resnets() { return {}; }

}  // namespace fedengine::nn
