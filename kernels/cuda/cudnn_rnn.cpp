#include <algorithm>
#include <vector>

#include <fedengine/kernels/cuda/cudnn_calls.hpp>
#include <fedengine/kernels/cuda/cudnn_rnn.hpp>

namespace fedengine::kernels::cuda {
namespace {

using Dropout = Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor>;
using Layer = Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor>;
using Sequences = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

Dropout describe_no_dropout(const Context& context, cudnnHandle_t handle) {
  auto dropout = create<Dropout>(context, cudnnCreateDropoutDescriptor);
  check(cudnnSetDropoutDescriptor(dropout.get(), handle, 0, nullptr, 0, 0), context.op);
  return dropout;
}

Layer describe_layer(const Context& context, const RecurrentShape& s, const Dropout& dropout) {
  context.narrow(s.gates() * (s.inputs + s.hidden + 2));
  auto layer = create<Layer>(context, cudnnCreateRNNDescriptor);
  const int hidden = context.narrow(s.hidden);
  // The standard algorithm is the one that takes any size on any card. A projection as wide as the
  // layer is none.
  check(cudnnSetRNNDescriptor_v8(layer.get(), CUDNN_RNN_ALGO_STANDARD,
                                 s.cell == Cell::lstm ? CUDNN_LSTM : CUDNN_RNN_TANH,
                                 CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                                 CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, math_type(context),
                                 context.narrow(s.inputs), hidden, hidden, 1, dropout.get(),
                                 CUDNN_RNN_PADDED_IO_DISABLED),
        context.op);
  return layer;
}

Sequences describe_sequences(const Context& context, const RecurrentShape& s, Index size) {
  context.narrow(s.steps * s.batch * std::max(size, s.gates()));
  auto sequences = create<Sequences>(context, cudnnCreateRNNDataDescriptor);
  const std::vector<int> lengths(s.batch, context.narrow(s.steps));
  check(cudnnSetRNNDataDescriptor(sequences.get(), CUDNN_DATA_FLOAT,
                                  CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, context.narrow(s.steps),
                                  context.narrow(s.batch), context.narrow(size), lengths.data(),
                                  nullptr),
        context.op);
  return sequences;
}

/// Of h and of c. It is wanted even though the states themselves are null, which means zero.
TensorDescriptor describe_state(const Context& context, const RecurrentShape& s) {
  auto state = create<TensorDescriptor>(context, cudnnCreateTensorDescriptor);
  const std::array sizes{1, context.narrow(s.batch), context.narrow(s.hidden)};
  const std::array strides{context.narrow(s.batch * s.hidden), context.narrow(s.hidden), 1};
  check(cudnnSetTensorNdDescriptor(state.get(), CUDNN_DATA_FLOAT, 3, sizes.data(), strides.data()),
        context.op);
  return state;
}

}  // namespace

struct CudnnRnn::Descriptors {
  Dropout dropout;
  Layer layer;
  Sequences x, y;
  TensorDescriptor state;
};

CudnnRnn::CudnnRnn(Context& context, cudnnHandle_t handle, const RecurrentShape& shape)
    : context_(&context), handle_(handle), descriptors_(std::make_unique<Descriptors>()) {
  context.stream.require_live("plan a recurrent layer");
  Descriptors& d = *descriptors_;
  d.dropout = describe_no_dropout(context, handle);
  d.layer = describe_layer(context, shape, d.dropout);
  d.x = describe_sequences(context, shape, shape.inputs);
  d.y = describe_sequences(context, shape, shape.hidden);
  d.state = describe_state(context, shape);
  check(cudnnGetRNNWeightSpaceSize(handle, d.layer.get(), &weight_bytes_), context.op);
  check(cudnnGetRNNTempSpaceSizes(handle, d.layer.get(), CUDNN_FWD_MODE_TRAINING, d.x.get(),
                                  &workspace_bytes_, &reserve_bytes_),
        context.op);
  find_starts(shape);
}

CudnnRnn::~CudnnRnn() = default;

// cuDNN numbers the gates as PyTorch does: first those of the input, and then those of h.
void CudnnRnn::find_starts(const RecurrentShape& shape) {
  const float* space = context_->scratch(Scratch::library, weight_floats());
  const auto matrix_shape = create<TensorDescriptor>(*context_, cudnnCreateTensorDescriptor);
  const auto bias_shape = create<TensorDescriptor>(*context_, cudnnCreateTensorDescriptor);
  const auto gates = static_cast<int>(shape.gates() / shape.hidden);
  for (int number = 0; number < 2 * gates; ++number) {
    void* matrix = nullptr;
    void* bias = nullptr;
    check(cudnnGetRNNWeightParams(handle_, descriptors_->layer.get(), 0, weight_bytes_, space,
                                  number, matrix_shape.get(), &matrix, bias_shape.get(), &bias),
          context_->op);
    const bool of_input = number < gates;
    (of_input ? starts_.weight_ih : starts_.weight_hh).at(number % gates) =
        static_cast<const float*>(matrix) - space;
    (of_input ? starts_.bias_ih : starts_.bias_hh).at(number % gates) =
        static_cast<const float*>(bias) - space;
  }
}

void* CudnnRnn::workspace() const {
  return context_->scratch(Scratch::library, floats_in(workspace_bytes_));
}

void CudnnRnn::forward(const Arrays& arrays) const {
  const Descriptors& d = *descriptors_;
  check(cudnnRNNForward(handle_, d.layer.get(), CUDNN_FWD_MODE_TRAINING, arrays.lengths,  //
                        d.x.get(), arrays.x, d.y.get(), arrays.y,                         //
                        d.state.get(), nullptr, nullptr, d.state.get(), nullptr, nullptr,
                        weight_bytes_, arrays.weights, workspace_bytes_, workspace(),
                        reserve_bytes_, arrays.reserve),
        context_->op);
}

void CudnnRnn::input_gradient(const Arrays& arrays, const float* dy, float* dx) const {
  const Descriptors& d = *descriptors_;
  check(cudnnRNNBackwardData_v8(handle_, d.layer.get(), arrays.lengths,    //
                                d.y.get(), arrays.y, dy, d.x.get(), dx,    //
                                d.state.get(), nullptr, nullptr, nullptr,  //
                                d.state.get(), nullptr, nullptr, nullptr,  //
                                weight_bytes_, arrays.weights, workspace_bytes_, workspace(),
                                reserve_bytes_, arrays.reserve),
        context_->op);
}

// Adding is the only mode that cuDNN implements.
void CudnnRnn::add_weight_gradient(const Arrays& arrays, float* d_weights) const {
  const Descriptors& d = *descriptors_;
  check(cudnnRNNBackwardWeights_v8(handle_, d.layer.get(), CUDNN_WGRAD_MODE_ADD, arrays.lengths,
                                   d.x.get(), arrays.x, d.state.get(), nullptr, d.y.get(), arrays.y,
                                   weight_bytes_, d_weights, workspace_bytes_, workspace(),
                                   reserve_bytes_, arrays.reserve),
        context_->op);
}

}  // namespace fedengine::kernels::cuda
