#include <array>
#include <cstddef>
#include <cstring>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include <fedengine/tests/cuda/host/cudnn.hpp>

// cuDNN's handle and convolutions, after its manual. The descriptors are the real library's, and
// all that is known of a convolution is read back from them.

using namespace fedengine::cuda_host;

namespace {

using Size = std::ptrdiff_t;

/// Named by the array that it writes.
enum class Pass : std::uint8_t { x, weight, y };

struct Array {
  int n = 0, c = 0, h = 0, w = 0;
  int n_stride = 0, c_stride = 0, h_stride = 0, w_stride = 0;

  Size at(Size i, Size channel, Size row, Size column) const {
    return i * n_stride + channel * c_stride + row * h_stride + column * w_stride;
  }
  std::size_t span() const { return static_cast<std::size_t>(at(n - 1, c - 1, h - 1, w - 1) + 1); }
};

struct Problem {
  Array x, weight, y;
  int pad_h = 0, pad_w = 0, stride_h = 0, stride_w = 0, groups = 0;
  bool tf32 = false;

  /// Any size will do, as long as it differs between problems and passes.
  std::size_t workspace_bytes(Pass pass) const {
    return weight.span() * sizeof(float) + 64 * static_cast<std::size_t>(pass);
  }
  std::vector<int> signature(Pass pass) const {
    return {static_cast<int>(pass),
            x.n,
            x.c,
            x.h,
            x.w,
            weight.n,
            weight.h,
            weight.w,
            pad_h,
            pad_w,
            stride_h,
            stride_w,
            groups,
            tf32 ? 1 : 0};
  }
};

bool read_tensor(cudnnTensorDescriptor_t descriptor, Array& a) {
  cudnnDataType_t type{};
  return cudnnGetTensor4dDescriptor(descriptor, &type, &a.n, &a.c, &a.h, &a.w, &a.n_stride,
                                    &a.c_stride, &a.h_stride,
                                    &a.w_stride) == CUDNN_STATUS_SUCCESS &&
         type == CUDNN_DATA_FLOAT;
}

bool read_filter(cudnnFilterDescriptor_t descriptor, Array& a) {
  cudnnDataType_t type{};
  cudnnTensorFormat_t format{};
  if (cudnnGetFilter4dDescriptor(descriptor, &type, &format, &a.n, &a.c, &a.h, &a.w) !=
      CUDNN_STATUS_SUCCESS) {
    return false;
  }
  a = {a.n, a.c, a.h, a.w, a.h * a.w * a.c, 1, a.w * a.c, a.c};
  return type == CUDNN_DATA_FLOAT && format == CUDNN_TENSOR_NHWC;
}

struct Descriptors {
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t weight;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t y;
};

/// Nothing, unless the descriptors agree on a channels-last cross-correlation of floats.
std::optional<Problem> read_problem(const Descriptors& d) {
  Problem p;
  Array wanted;
  int dilation_h = 0;
  int dilation_w = 0;
  cudnnConvolutionMode_t mode{};
  cudnnDataType_t type{};
  cudnnMathType_t math{};
  constexpr auto ok = CUDNN_STATUS_SUCCESS;
  const bool read =
      read_tensor(d.x, p.x) && read_filter(d.weight, p.weight) && read_tensor(d.y, p.y) &&
      cudnnGetConvolution2dDescriptor(d.convolution, &p.pad_h, &p.pad_w, &p.stride_h, &p.stride_w,
                                      &dilation_h, &dilation_w, &mode, &type) == ok &&
      cudnnGetConvolutionGroupCount(d.convolution, &p.groups) == ok &&
      cudnnGetConvolutionMathType(d.convolution, &math) == ok &&
      cudnnGetConvolution2dForwardOutputDim(d.convolution, d.x, d.weight, &wanted.n, &wanted.c,
                                            &wanted.h, &wanted.w) == ok;
  if (!read || mode != CUDNN_CROSS_CORRELATION || type != CUDNN_DATA_FLOAT || dilation_h != 1 ||
      dilation_w != 1 || p.x.c_stride != 1 || p.y.c_stride != 1 || p.x.c != p.weight.c * p.groups ||
      p.weight.n % p.groups != 0 ||
      std::tie(wanted.n, wanted.c, wanted.h, wanted.w) != std::tie(p.y.n, p.y.c, p.y.h, p.y.w)) {
    return std::nullopt;
  }
  p.tf32 = math != CUDNN_FMA_MATH && machine().compute_capability >= 80;
  return p;
}

/// Calls visit(x, weight, y) with the indices of each tap's first channel.
template <class Visitor>
void for_each_tap(const Problem& p, Size image, Size filter, const Visitor& visit) {
  const Size first_channel = filter / (p.weight.n / p.groups) * p.weight.c;
  for (Size pixel = 0; pixel < Size{p.y.h} * p.y.w; ++pixel) {
    const Size y_row = pixel / p.y.w;
    const Size y_column = pixel % p.y.w;
    for (Size r = 0; r < p.weight.h; ++r) {
      for (Size s = 0; s < p.weight.w; ++s) {
        const Size row = y_row * p.stride_h - p.pad_h + r;
        const Size column = y_column * p.stride_w - p.pad_w + s;
        if (row < 0 || row >= p.x.h || column < 0 || column >= p.x.w) continue;
        visit(p.x.at(image, first_channel, row, column), p.weight.at(filter, 0, r, s),
              p.y.at(image, filter, y_row, y_column));
      }
    }
  }
}

/// All three passes visit the same triples, and differ in which two make the third.
void compute(const Problem& p, Pass pass, const std::array<const void*, 3>& data, float alpha,
             float beta) {
  const std::array<std::size_t, 3> spans{p.x.span(), p.weight.span(), p.y.span()};
  const auto written = static_cast<std::size_t>(pass);
  std::array<std::vector<double>, 3> arrays;
  for (std::size_t i = 0; i < 3; ++i) {
    require_on_device(data[i], spans[i] * sizeof(float), "a cuDNN tensor");
    arrays[i].resize(spans[i]);
    for (std::size_t j = 0; i != written && j < spans[i]; ++j) {
      const float value = static_cast<const float*>(data[i])[j];
      arrays[i][j] = p.tf32 ? to_tf32(value) : value;
    }
  }

  const auto accumulate = [&](Size x_at, Size weight_at, Size y_at) {
    double* x = arrays[0].data() + x_at;
    double* weight = arrays[1].data() + weight_at;
    double& y = arrays[2][y_at];
    for (Size c = 0; c < p.weight.c; ++c) {
      if (pass == Pass::x) x[c] += weight[c] * y;
      if (pass == Pass::weight) weight[c] += x[c] * y;
      if (pass == Pass::y) y += x[c] * weight[c];
    }
  };
  for (Size image = 0; image < p.x.n; ++image) {
    for (Size filter = 0; filter < p.weight.n; ++filter) for_each_tap(p, image, filter, accumulate);
  }

  auto* result = static_cast<float*>(const_cast<void*>(data[written]));
  for (std::size_t j = 0; j < spans[written]; ++j) {
    result[j] = alpha * static_cast<float>(arrays[written][j]) + (beta == 0 ? 0 : beta * result[j]);
  }
}

}  // namespace

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
  std::set<std::vector<int>> already_run;
};

namespace fedengine::cuda_host {

cudnnStatus_t submit(cudnnHandle_t handle, const std::vector<int>& signature, void* workspace,
                     std::size_t bytes, const Work& work) {
  const bool first = handle->already_run.insert(signature).second;
  if (first && refused_during_capture()) return CUDNN_STATUS_EXECUTION_FAILED;
  const cudaError_t status = enqueue(handle->stream, [=] {
    require_on_device(workspace, bytes, "cuDNN's workspace");
    std::memset(workspace, 0xFF, bytes);
    work();
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

void require_aligned(const void* array) {
  if (reinterpret_cast<std::uintptr_t>(array) % 16 != 0) fault("a cuDNN tensor is misaligned");
}

}  // namespace fedengine::cuda_host

namespace {

// The manual's algorithms that take channels-last filters and are deterministic.
bool is_allowed(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
}
bool is_allowed(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}
bool is_allowed(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
}

cudnnStatus_t size_workspace(const Descriptors& descriptors, Pass pass, bool allowed,
                             std::size_t* bytes) {
  const std::optional<Problem> problem = read_problem(descriptors);
  if (!problem) return CUDNN_STATUS_BAD_PARAM;
  if (pass != Pass::y && machine().cudnn_declines_gradients) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = problem->workspace_bytes(pass);
  return allowed ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t run(cudnnHandle_t handle, const Descriptors& descriptors, Pass pass, bool allowed,
                  const std::array<const void*, 3>& data, const void* alpha, const void* beta,
                  void* workspace, std::size_t bytes) {
  const std::optional<Problem> problem = read_problem(descriptors);
  if (!problem || bytes < problem->workspace_bytes(pass)) return CUDNN_STATUS_BAD_PARAM;
  if (!allowed) return CUDNN_STATUS_NOT_SUPPORTED;
  for (const void* array : data) require_aligned(array);
  return submit(handle, problem->signature(pass), workspace, bytes,
                [=, p = *problem, scale = *static_cast<const float*>(alpha),
                 keep = *static_cast<const float*>(beta)] { compute(p, pass, data, scale, keep); });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (refused_during_capture()) return CUDNN_STATUS_NOT_INITIALIZED;
  ++counters().allocations;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t weight,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  return size_workspace({x, weight, convolution, y}, Pass::y, is_allowed(algorithm), bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t weight, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, std::size_t* bytes) {
  return size_workspace({x, weight, convolution, y}, Pass::x, is_allowed(algorithm), bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t weight,
    cudnnConvolutionBwdFilterAlgo_t algorithm, std::size_t* bytes) {
  return size_workspace({x, weight, convolution, y}, Pass::weight, is_allowed(algorithm), bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* x_data,
                                      cudnnFilterDescriptor_t weight, const void* weight_data,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      std::size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* y_data) {
  return run(handle, {x, weight, convolution, y}, Pass::y, is_allowed(algorithm),
             {x_data, weight_data, y_data}, alpha, beta, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t weight, const void* weight_data,
                                           cudnnTensorDescriptor_t y, const void* y_data,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           std::size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x, void* x_data) {
  return run(handle, {x, weight, convolution, y}, Pass::x, is_allowed(algorithm),
             {x_data, weight_data, y_data}, alpha, beta, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t x, const void* x_data,
                                             cudnnTensorDescriptor_t y, const void* y_data,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, std::size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t weight, void* weight_data) {
  return run(handle, {x, weight, convolution, y}, Pass::weight, is_allowed(algorithm),
             {x_data, weight_data, y_data}, alpha, beta, workspace, bytes);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
