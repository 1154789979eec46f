#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include <fedengine/kernels/backend.hpp>
#include <fedengine/kernels/common.hpp>
#include <fedengine/kernels/cuda/card.hpp>
#include <fedengine/kernels/cuda/stream.hpp>
#include <fedengine/kernels/cuda_module.hpp>

namespace fedengine::kernels::cuda {

class Blas;
class Cudnn;

/// The temporary arrays that one op may need at the same time.
enum class Scratch : std::uint8_t { gradient, partial_sums, first, second, result, library, count };

/// What every op is given: the stream, the libraries' handles and scratch memory.
class Context {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    std::size_t bytes = 0;
  };
  using Workspace = std::array<Block, static_cast<std::size_t>(Scratch::count)>;

  explicit Context(const CudaOptions& wanted);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Valid until the op ends. The array grows when it must, which a warm step never makes it do.
  template <class T = float>
  T* scratch(Scratch which, Index count) {
    return static_cast<T*>(reserve(which, static_cast<std::size_t>(count) * sizeof(T)));
  }
  /// A copy keeps today's arrays alive, even once larger ones have replaced them.
  const Workspace& workspace() const { return workspace_; }

  /// Each library starts on first use, since that takes time and memory.
  Blas& blas();
  Cudnn& cudnn();

  /// `size`, as kernels index within one client's array; throws if it is too large for that.
  int narrow(Index size) const;

  Card card;
  CudaOptions options;  ///< The precision is what the card will really use.
  Stream stream;
  std::string_view op = "a kernel";  ///< The one being launched, for messages.

 private:
  void* reserve(Scratch which, std::size_t bytes);

  Workspace workspace_;
  std::unique_ptr<Blas> blas_;
  std::unique_ptr<Cudnn> cudnn_;
};

/// Makes each function the back end's kernel for its arguments.
template <class... Arguments>
void provide(Backend& backend, Context& context, void (*... kernels)(Context&, const Arguments&)) {
  const auto provide_one = [&]<class Op>(void (*kernel)(Context&, const Op&)) {
    backend.provide<Op>([&context, kernel](const Op& op) {
      context.op = Op::name;
      kernel(context, op);
    });
  };
  (provide_one(kernels), ...);
}

// One for each op family.
void provide_batch(Backend& backend, Context& context);
void provide_conv(Backend& backend, Context& context);
void provide_elementwise(Backend& backend, Context& context);
void provide_embedding(Backend& backend, Context& context);
void provide_fixed_point(Backend& backend, Context& context);
void provide_linear(Backend& backend, Context& context);
void provide_loss(Backend& backend, Context& context);
void provide_matmul(Backend& backend, Context& context);
void provide_norm(Backend& backend, Context& context);
void provide_pool(Backend& backend, Context& context);
void provide_random(Backend& backend, Context& context);
void provide_recurrent(Backend& backend, Context& context);
void provide_reduce(Backend& backend, Context& context);
void provide_trimmed_mean(Backend& backend, Context& context);

}  // namespace fedengine::kernels::cuda
