#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <utility>

#include <fedengine/kernels/cuda/context.hpp>
#include <fedengine/kernels/cuda/staging.hpp>
#include <fedengine/kernels/cuda_module.hpp>

namespace fedengine::kernels::cuda {
namespace {

class GraphRecording : public Recording {
 public:
  GraphRecording(std::shared_ptr<Context> context, Graph graph)
      : context_(std::move(context)), workspace_(context_->workspace()), graph_(std::move(graph)) {}

  void replay() override {
    context_->stream.require_live("replay");
    check(cudaGraphLaunch(graph_.get(), context_->stream.handle()), "replaying kernels");
  }

 private:
  std::shared_ptr<Context> context_;
  Context::Workspace workspace_;  ///< The graph holds addresses in these arrays.
  Graph graph_;
};

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(const CudaOptions& options)
      : context_(std::make_shared<Context>(options)), staging_(context_->stream) {
    for (const auto provide_family :
         {provide_batch, provide_conv, provide_elementwise, provide_embedding, provide_fixed_point,
          provide_linear, provide_loss, provide_matmul, provide_norm, provide_pool, provide_random,
          provide_recurrent, provide_reduce, provide_trimmed_mean}) {
      provide_family(*this, *context_);
    }
  }
  // Uploads may still be reading the pinned pages.
  ~CudaBackend() override { cudaStreamSynchronize(context_->stream.handle()); }

  std::string description() const override {
    const bool tf32 = context_->options.precision == Precision::tf32;
    return context_->card.name + (tf32 ? " (TF32)" : " (fp32)");
  }
  bool is_host() const override { return false; }
  std::size_t total_memory() const override { return context_->card.memory; }

  void* allocate(std::size_t bytes) override { return context_->stream.allocate(bytes); }
  void release(void* block) noexcept override { context_->stream.release(block); }

  void upload(void* device, const void* host, std::size_t bytes) override {
    staging_.upload(device, host, bytes);
  }

  void download(void* host, const void* device, std::size_t bytes) override {
    Stream& stream = context_->stream;
    stream.require_live("download");
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream.handle()),
          "a download, or a kernel before it,");
    stream.wait();
    staging_.rewind();
  }

  std::unique_ptr<Recording> record(const std::function<void()>& work) override {
    return std::make_unique<GraphRecording>(context_, context_->stream.capture(work));
  }

 private:
  std::shared_ptr<Context> context_;
  Staging staging_;
};

}  // namespace
}  // namespace fedengine::kernels::cuda

fedengine::kernels::Backend* fedengine_create_cuda_backend(
    const fedengine::kernels::CudaOptions& options) {
  return new fedengine::kernels::cuda::CudaBackend(options);
}
