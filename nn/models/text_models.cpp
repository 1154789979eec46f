#include <fedengine/nn/models/family.hpp>

namespace fedengine::nn {

ModelFamily text_models() { return {}; }

}  // namespace fedengine::nn
