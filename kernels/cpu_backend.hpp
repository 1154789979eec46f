#pragma once

#include <memory>
#include <string>
#include <vector>

#include <fedengine/kernels/backend.hpp>

namespace fedengine::kernels {

/// The instruction sets that both this machine and this build have, the fastest first.
std::vector<std::string> instruction_sets();

/// The tuned CPU kernels for one of instruction_sets().
std::unique_ptr<Backend> make_cpu_backend(const std::string& instruction_set);

/// A back end on ordinary memory, with no kernels yet.
class HostBackend : public Backend {
 public:
  explicit HostBackend(std::string description) : description_(std::move(description)) {}

  std::string description() const override { return description_; }
  bool is_host() const override { return true; }
  std::size_t total_memory() const override;
  void* allocate(std::size_t bytes) override;
  void release(void* block) noexcept override;
  void upload(void* device, const void* host, std::size_t bytes) override;
  void download(void* host, const void* device, std::size_t bytes) override;
  std::unique_ptr<Recording> record(const std::function<void()>& work) override;

 private:
  void launch(const Erased& kernel, const void* arguments, std::size_t bytes) const override;

  std::string description_;
};

}  // namespace fedengine::kernels
