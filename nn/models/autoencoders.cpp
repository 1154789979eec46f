#include <fedengine/nn/models/family.hpp>

namespace fedengine::nn {

ModelFamily autoencoders() { return {}; }

}  // namespace fedengine::nn
