#pragma once

#include <stdexcept>

namespace fedengine {

/// Something that the caller supplied is wrong: an option, a shape, a file. The message is one
/// line that names the cause. Failures while running are other kinds of std::exception.
class InputError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace fedengine
