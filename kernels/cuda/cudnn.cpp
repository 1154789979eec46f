#include <cstddef>
#include <optional>

#include <fedengine/kernels/cuda/cudnn.hpp>
#include <fedengine/kernels/cuda/cudnn_calls.hpp>
#include <fedengine/kernels/cuda/cudnn_rnn.hpp>

namespace fedengine::kernels::cuda {
namespace {

// For each pass, the one algorithm that is deterministic, takes channels-last filters in groups,
// and can use tensor cores.
constexpr auto forward_algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto input_algorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto weight_algorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

constexpr float one = 1;
constexpr float zero = 0;

using Images = TensorDescriptor;
using Filters = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using Convolution = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;

Images describe_images(const Context& context, Index batch, Index height, Index width,
                       Index channels) {
  context.narrow(batch * height * width * channels);
  auto images = create<Images>(context, cudnnCreateTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(images.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT,
                                   context.narrow(batch), context.narrow(channels),
                                   context.narrow(height), context.narrow(width)),
        context.op);
  return images;
}

Filters describe_filters(const Context& context, const ConvShape& s) {
  context.narrow(s.clients * s.filters * s.taps());
  auto filters = create<Filters>(context, cudnnCreateFilterDescriptor);
  check(
      cudnnSetFilter4dDescriptor(filters.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                 context.narrow(s.clients * s.filters), context.narrow(s.channels),
                                 context.narrow(s.kernel_height), context.narrow(s.kernel_width)),
      context.op);
  return filters;
}

Convolution describe_convolution(const Context& context, const ConvShape& s) {
  auto convolution = create<Convolution>(context, cudnnCreateConvolutionDescriptor);
  const int padding = context.narrow(s.padding);
  const int stride = context.narrow(s.stride);
  check(cudnnSetConvolution2dDescriptor(convolution.get(), padding, padding, stride, stride, 1, 1,
                                        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        context.op);
  check(cudnnSetConvolutionGroupCount(convolution.get(), context.narrow(s.clients)), context.op);
  check(cudnnSetConvolutionMathType(convolution.get(), math_type(context)), context.op);
  return convolution;
}

/// A pass is sized when it first runs, so that cuDNN cannot refuse one that is never needed.
template <class Query, class... Arguments>
void* workspace(Context& context, std::optional<std::size_t>& bytes, Query query,
                Arguments... arguments) {
  if (!bytes) {
    context.stream.require_live("plan a convolution");
    std::size_t answer = 0;
    check(query(arguments..., &answer), context.op);
    bytes = answer;
  }
  return context.scratch<std::byte>(Scratch::library, static_cast<Index>(*bytes));
}

}  // namespace

struct Cudnn::Plan {
  Images x, y;
  Filters weight;
  Convolution convolution;
  std::optional<std::size_t> forward_bytes, input_bytes, weight_bytes;
};

Cudnn::Cudnn(Context& context) : context_(&context) {
  context.stream.require_live("start cuDNN");
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "starting cuDNN");
  handle_.reset(handle, cudnnDestroy);
  check(cudnnSetStream(handle, context.stream.handle()), "starting cuDNN");
}

Cudnn::~Cudnn() = default;

Cudnn::Plan& Cudnn::plan(const ConvShape& s) {
  auto& known = plans_[{s.clients, s.batch, s.height, s.width, s.channels, s.filters,
                        s.kernel_height, s.kernel_width, s.stride, s.padding}];
  if (known) return *known;

  const Context& context = *context_;
  known = std::make_unique<Plan>(
      Plan{describe_images(context, s.batch, s.height, s.width, s.clients * s.channels),
           describe_images(context, s.batch, s.out_height(), s.out_width(), s.clients * s.filters),
           describe_filters(context, s), describe_convolution(context, s)});
  return *known;
}

const CudnnRnn& Cudnn::rnn(const RecurrentShape& s) {
  auto& known = rnns_[{s.batch, s.steps, s.inputs, s.hidden, static_cast<Index>(s.cell)}];
  if (!known) known = std::make_unique<CudnnRnn>(*context_, handle_.get(), s);
  return *known;
}

void Cudnn::forward(const ConvShape& shape, const float* x, const float* weight, float* y) {
  Plan& p = plan(shape);
  void* space =
      workspace(*context_, p.forward_bytes, cudnnGetConvolutionForwardWorkspaceSize, handle_.get(),
                p.x.get(), p.weight.get(), p.convolution.get(), p.y.get(), forward_algorithm);
  check(cudnnConvolutionForward(handle_.get(), &one, p.x.get(), x, p.weight.get(), weight,
                                p.convolution.get(), forward_algorithm, space, *p.forward_bytes,
                                &zero, p.y.get(), y),
        context_->op);
}

void Cudnn::input_gradient(const ConvShape& shape, const float* dy, const float* weight,
                           float* dx) {
  Plan& p = plan(shape);
  void* space = workspace(*context_, p.input_bytes, cudnnGetConvolutionBackwardDataWorkspaceSize,
                          handle_.get(), p.weight.get(), p.y.get(), p.convolution.get(), p.x.get(),
                          input_algorithm);
  check(cudnnConvolutionBackwardData(handle_.get(), &one, p.weight.get(), weight, p.y.get(), dy,
                                     p.convolution.get(), input_algorithm, space, *p.input_bytes,
                                     &zero, p.x.get(), dx),
        context_->op);
}

void Cudnn::weight_gradient(const ConvShape& shape, const float* dy, const float* x,
                            float* d_weight) {
  Plan& p = plan(shape);
  void* space = workspace(*context_, p.weight_bytes, cudnnGetConvolutionBackwardFilterWorkspaceSize,
                          handle_.get(), p.x.get(), p.y.get(), p.convolution.get(), p.weight.get(),
                          weight_algorithm);
  check(cudnnConvolutionBackwardFilter(handle_.get(), &one, p.x.get(), x, p.y.get(), dy,
                                       p.convolution.get(), weight_algorithm, space,
                                       *p.weight_bytes, &zero, p.weight.get(), d_weight),
        context_->op);
}

}  // namespace fedengine::kernels::cuda
