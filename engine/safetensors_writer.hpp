#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <fedengine/engine/atomic_file.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// save_safetensors() for tensors that do not fit in memory together.
class SafetensorsWriter {
 public:
  /// The names of the tensors to come, in order, each with any tensor of its type and shape.
  using Contents = std::vector<std::pair<std::string, Tensor>>;

  SafetensorsWriter(const std::filesystem::path& path, const Contents& contents,
                    const std::map<std::string, std::string>& metadata);

  /// The next of the contents.
  void write(const Tensor& tensor);
  /// Once all are written, gives the file its name.
  void commit();

 private:
  AtomicFile file_;
  std::size_t bytes_left_ = 0;
};

}  // namespace fedengine
