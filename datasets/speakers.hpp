#pragma once

#include <memory>
#include <string_view>

#include <fedengine/datasets/dataset.hpp>

namespace fedengine::datasets {

/// Who is speaking in the middle of each of `count` windows of `window` characters. Null unless the
/// text is a play: most of its paragraphs start with a line such as "ROMEO:".
std::shared_ptr<const Sources> speakers_of(std::string_view text, Index window, Index count);

}  // namespace fedengine::datasets
