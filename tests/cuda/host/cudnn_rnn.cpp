#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <tuple>

#include <fedengine/tests/cuda/host/cudnn.hpp>

// cuDNN's recurrent layers, after its manual. The real library creates, sets and reads back the
// descriptors of a layer and of its data, which needs no GPU. The calls here are those that take a
// handle. Of what cuDNN offers, they imitate one forward-running layer of floats with two biases,
// whose states start at zero and whose packed sequences are of one length.

using namespace fedengine::cuda_host;

namespace {

using Size = std::ptrdiff_t;
constexpr auto ok = CUDNN_STATUS_SUCCESS;

/// How far the passes have come, and over what. It is the start of the reserve.
struct Progress {
  enum Stage : std::uint16_t { forward = 0xF0F0, backward_data = 0xDA7A } stage;
  std::size_t x, y, weights;
};

struct Problem {
  int lstm = 0, tf32 = 0, inputs = 0, hidden = 0, steps = 0, batch = 0;

  int gates() const { return lstm != 0 ? 4 : 1; }
  Size rows() const { return Size{steps} * batch; }
  Size width(int layer) const { return layer < gates() ? inputs : hidden; }

  // The manual leaves the weight space's layout open, so this one is backwards and has gaps. A
  // "linear layer" is one gate's matrix [hidden, width] and bias: first the input's, then h's.
  Size bias(int layer) const {
    return (2 * gates() - 1 - layer) * (Size{hidden} * (std::max(inputs, hidden) + 1) + 8);
  }
  Size matrix(int layer) const { return bias(layer) + hidden + 4; }
  Size weight_floats() const { return bias(-1); }

  /// After the Progress, each row has its gates, and then c.
  Size row_floats() const { return Size{gates() + 1} * hidden; }
  std::size_t weight_bytes() const { return weight_floats() * sizeof(float); }
  std::size_t reserve_bytes() const {
    return sizeof(Progress) + rows() * row_floats() * sizeof(float);
  }
  std::size_t workspace_bytes() const { return 100 + rows() * hidden * sizeof(float); }

  double times(float a, float b) const {
    return tf32 != 0 ? double{to_tf32(a)} * to_tf32(b) : double{a} * b;
  }
};

std::optional<Problem> read_layer(cudnnRNNDescriptor_t layer) {
  Problem p;
  cudnnRNNAlgo_t algorithm{};
  cudnnRNNMode_t cell{};
  cudnnRNNBiasMode_t biases{};
  cudnnDirectionMode_t direction{};
  cudnnRNNInputMode_t input{};
  cudnnDataType_t type{};
  cudnnDataType_t sums{};
  cudnnMathType_t math{};
  int projection = 0;
  int layers = 0;
  cudnnDropoutDescriptor_t dropout = nullptr;
  std::uint32_t flags = 0;
  if (cudnnGetRNNDescriptor_v8(layer, &algorithm, &cell, &biases, &direction, &input, &type, &sums,
                               &math, &p.inputs, &p.hidden, &projection, &layers, &dropout,
                               &flags) != ok) {
    return std::nullopt;
  }
  if (algorithm != CUDNN_RNN_ALGO_STANDARD || (cell != CUDNN_LSTM && cell != CUDNN_RNN_TANH) ||
      biases != CUDNN_RNN_DOUBLE_BIAS || direction != CUDNN_UNIDIRECTIONAL ||
      input != CUDNN_LINEAR_INPUT || type != CUDNN_DATA_FLOAT || sums != CUDNN_DATA_FLOAT ||
      projection != p.hidden || layers != 1 || dropout == nullptr) {
    fault("the host build does not imitate this recurrent layer");
  }
  p.lstm = cell == CUDNN_LSTM ? 1 : 0;
  p.tf32 = math != CUDNN_FMA_MATH && machine().compute_capability >= 80 ? 1 : 0;
  return p;
}

/// The steps, the batch and the size of a vector; zeros unless they are floats.
std::array<int, 3> read_sequences(cudnnRNNDataDescriptor_t sequences) {
  cudnnDataType_t type{};
  cudnnRNNDataLayout_t layout{};
  std::array<int, 3> sizes{};
  auto& [steps, batch, size] = sizes;
  std::vector<int> lengths(1 << 16);
  double fill = 0;
  if (cudnnGetRNNDataDescriptor(sequences, &type, &layout, &steps, &batch, &size,
                                static_cast<int>(lengths.size()), lengths.data(), &fill) != ok ||
      type != CUDNN_DATA_FLOAT) {
    return {};
  }
  if (layout != CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED ||
      std::count(lengths.begin(), lengths.begin() + batch, steps) != batch) {
    fault("the host build imitates packed sequences of one length only");
  }
  return sizes;
}

std::optional<Problem> read_problem(cudnnRNNDescriptor_t layer, cudnnRNNDataDescriptor_t x) {
  std::optional<Problem> p = read_layer(layer);
  const auto [steps, batch, size] = read_sequences(x);
  if (!p || size != p->inputs) return std::nullopt;
  p->steps = steps;
  p->batch = batch;
  return p;
}

/// Whether it is a fully packed [1, batch, hidden].
bool describes_state(const Problem& p, cudnnTensorDescriptor_t state) {
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 3> sizes{};
  std::array<int, 3> strides{};
  return cudnnGetTensorNdDescriptor(state, 3, &type, &rank, sizes.data(), strides.data()) == ok &&
         type == CUDNN_DATA_FLOAT && rank == 3 && sizes == std::array{1, p.batch, p.hidden} &&
         strides == std::array{p.batch * p.hidden, p.hidden, 1};
}

/// The arguments that all three passes have.
struct Call {
  cudnnHandle_t handle;
  cudnnRNNDescriptor_t layer;
  const std::int32_t* lengths;
  cudnnRNNDataDescriptor_t x, y;
  cudnnTensorDescriptor_t h, c;
  std::vector<const void*> states;
  std::size_t weight_bytes, workspace_bytes;
  void* workspace;
  std::size_t reserve_bytes;
  void* reserve;
};

/// A pass's arrays. The first is like x, the last like the weight space, and the others like y.
using Arrays = std::vector<const void*>;

class Pass {
 public:
  Pass(const Problem& problem, const Call& call, const Arrays& arrays)
      : p_(problem), progress_(static_cast<Progress*>(call.reserve)) {
    require_on_device(call.reserve, call.reserve_bytes, "cuDNN's reserve");
    require_on_device(call.lengths, p_.batch * sizeof(std::int32_t), "cuDNN's lengths");
    if (std::count(call.lengths, call.lengths + p_.batch, p_.steps) != p_.batch) {
      fault("cuDNN's lengths on the device are not those of its descriptors");
    }
    for (const void* const& array : arrays) {
      const Size floats = &array == &arrays.front()  ? p_.rows() * p_.inputs
                          : &array == &arrays.back() ? p_.weight_floats()
                                                     : p_.rows() * p_.hidden;
      require_on_device(array, floats * sizeof(float), "a cuDNN tensor");
    }
  }

  void forward(const float* x, float* y, const float* w) const {
    const Size n = p_.hidden;
    for (Size row = 0; row < p_.rows(); ++row) {
      std::vector<double> a(p_.gates() * n);
      for_each_term(row, [&](Size unit, Size weight, bool of_x, Size at) {
        a[unit] += at < 0 ? w[weight] : p_.times(w[weight], (of_x ? x : y)[at]);
      });
      for (Size j = 0; j < n; ++j) {
        if (p_.lstm == 0) {
          y[row * n + j] = static_cast<float>(std::tanh(a[j]));
          continue;
        }
        float* unit = kept(row) + j;
        for (Size gate = 0; gate < 4; ++gate) {
          const double sum = a[gate * n + j];
          unit[gate * n] =
              static_cast<float>(gate == 2 ? std::tanh(sum) : 1 / (1 + std::exp(-sum)));
        }
        unit[4 * n] = unit[n] * c_before(row, j) + unit[0] * unit[2 * n];
        y[row * n + j] = unit[3 * n] * std::tanh(unit[4 * n]);
      }
    }
    *progress_ = {Progress::forward, hash(x, p_.rows() * p_.inputs), hash(y, p_.rows() * n),
                  hash(w, p_.weight_floats())};
  }

  /// Leaves the gradient of each gate's sum in the gate's place.
  void backward_data(float* dx, const float* y, const float* dy, const float* w) const {
    const Size n = p_.hidden;
    if (progress_->stage != Progress::forward || progress_->y != hash(y, p_.rows() * n) ||
        progress_->weights != hash(w, p_.weight_floats())) {
      fault("cudnnRNNBackwardData_v8 needs the reserve, y and weights of a forward pass");
    }
    std::vector<double> d_inputs(p_.rows() * p_.inputs);
    std::vector<double> dh(dy, dy + p_.rows() * n);
    std::vector<float> d_cells(p_.batch * n);
    for (Size row = p_.rows() - 1; row >= 0; --row) {
      for (Size j = 0; j < n; ++j) {
        float* unit = kept(row) + j;
        const auto slope = static_cast<float>(dh[row * n + j]);
        if (p_.lstm == 0) {
          unit[0] = slope * (1 - y[row * n + j] * y[row * n + j]);
          continue;
        }
        const auto [i, f, g, o] = std::tuple(unit[0], unit[n], unit[2 * n], unit[3 * n]);
        const float squashed = std::tanh(unit[4 * n]);
        float& dc = d_cells[row % p_.batch * n + j];
        dc += slope * o * (1 - squashed * squashed);
        unit[0] = dc * g * i * (1 - i);
        unit[n] = dc * c_before(row, j) * f * (1 - f);
        unit[2 * n] = dc * i * (1 - g * g);
        unit[3 * n] = slope * squashed * o * (1 - o);
        dc *= f;
      }
      for_each_term(row, [&](Size unit, Size weight, bool of_x, Size at) {
        if (at >= 0) (of_x ? d_inputs : dh)[at] += p_.times(kept(row)[unit], w[weight]);
      });
    }
    std::ranges::copy(d_inputs, dx);
    progress_->stage = Progress::backward_data;
  }

  void backward_weights(const float* x, const float* y, float* dw) const {
    if (progress_->stage != Progress::backward_data ||
        progress_->x != hash(x, p_.rows() * p_.inputs) ||
        progress_->y != hash(y, p_.rows() * p_.hidden)) {
      fault("cudnnRNNBackwardWeights_v8 needs the reserve, x and y of cudnnRNNBackwardData_v8");
    }
    for (Size row = 0; row < p_.rows(); ++row) {
      for_each_term(row, [&](Size unit, Size weight, bool of_x, Size at) {
        const float da = kept(row)[unit];
        dw[weight] += at < 0 ? da : static_cast<float>(p_.times(da, (of_x ? x : y)[at]));
      });
    }
  }

 private:
  static std::size_t hash(const float* values, Size count) {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(values), count * sizeof(float)});
  }
  float* kept(Size row) const {
    return reinterpret_cast<float*>(progress_ + 1) + row * p_.row_floats();
  }
  float c_before(Size row, Size j) const {
    return row < p_.batch ? 0 : kept(row - p_.batch)[Size{4} * p_.hidden + j];
  }

  /// Calls visit(gate's unit, weight, whether of x or else of y, element) for each term of a row's
  /// sums. A bias has the element -1.
  template <class Visitor>
  void for_each_term(Size row, const Visitor& visit) const {
    for (int layer = 0; layer < 2 * p_.gates(); ++layer) {
      const bool of_x = layer < p_.gates();
      const Size from = of_x ? row : row - p_.batch;
      const Size width = p_.width(layer);
      for (Size j = 0; j < p_.hidden; ++j) {
        const Size unit = Size{layer % p_.gates()} * p_.hidden + j;
        visit(unit, p_.bias(layer) + j, of_x, -1);
        for (Size k = 0; from >= 0 && k < width; ++k) {
          visit(unit, p_.matrix(layer) + j * width + k, of_x, from * width + k);
        }
      }
    }
  }

  Problem p_;
  Progress* progress_;
};

template <class Body>
cudnnStatus_t run(int number, const Call& call, const Arrays& arrays, const Body& body) {
  const std::optional<Problem> p = read_problem(call.layer, call.x);
  if (call.handle == nullptr || !p ||
      read_sequences(call.y) != std::array{p->steps, p->batch, p->hidden} ||
      !describes_state(*p, call.h) || (p->lstm != 0 && !describes_state(*p, call.c)) ||
      std::ranges::count(arrays, nullptr) > 0 || call.weight_bytes < p->weight_bytes() ||
      call.workspace_bytes < p->workspace_bytes() || call.reserve_bytes < p->reserve_bytes()) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  if (std::ranges::count(call.states, nullptr) != std::ssize(call.states)) {
    fault("the host build imitates states that are null only");
  }
  std::ranges::for_each(arrays, require_aligned);
  require_aligned(call.reserve);
  return submit(call.handle, {number, p->lstm, p->tf32, p->inputs, p->hidden, p->steps, p->batch},
                call.workspace, call.workspace_bytes,
                [=, problem = *p] { body(Pass(problem, call, arrays)); });
}

const float* floats(const void* data) { return static_cast<const float*>(data); }
float* floats(void* data) { return static_cast<float*>(data); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropout, cudnnHandle_t handle,
                                        float share, void* states, std::size_t /*bytes*/,
                                        unsigned long long /*seed*/) {
  if (share != 0 || states != nullptr) fault("the host build does not imitate cuDNN's dropout");
  return dropout != nullptr && handle != nullptr ? ok : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                         std::size_t* bytes) {
  const std::optional<Problem> p = read_layer(layer);
  if (handle == nullptr || !p) return CUDNN_STATUS_BAD_PARAM;
  *bytes = p->weight_bytes();
  return ok;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                        std::size_t* workspace_bytes, std::size_t* reserve_bytes) {
  const std::optional<Problem> p = read_problem(layer, x);
  if (handle == nullptr || !p) return CUDNN_STATUS_BAD_PARAM;
  *workspace_bytes = p->workspace_bytes();
  *reserve_bytes = mode == CUDNN_FWD_MODE_TRAINING ? p->reserve_bytes() : 0;
  return ok;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                      std::int32_t depth, std::size_t bytes, const void* space,
                                      std::int32_t linear_layer,
                                      cudnnTensorDescriptor_t matrix_shape, void** matrix,
                                      cudnnTensorDescriptor_t bias_shape, void** bias) {
  const std::optional<Problem> p = read_layer(layer);
  if (handle == nullptr || !p || depth != 0 || linear_layer < 0 || linear_layer >= 2 * p->gates() ||
      space == nullptr || bytes < p->weight_bytes()) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  *matrix = const_cast<float*>(floats(space)) + p->matrix(linear_layer);
  *bias = const_cast<float*>(floats(space)) + p->bias(linear_layer);
  const auto describe = [&](cudnnTensorDescriptor_t shape, int width) {
    return cudnnSetTensorNdDescriptor(shape, CUDNN_DATA_FLOAT, 3,
                                      std::array{1, p->hidden, width}.data(),
                                      std::array{p->hidden * width, width, 1}.data());
  };
  return std::max(describe(matrix_shape, static_cast<int>(p->width(linear_layer))),
                  describe(bias_shape, 1));
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                              cudnnForwardMode_t mode, const std::int32_t* lengths,
                              cudnnRNNDataDescriptor_t x_shape, const void* x,
                              cudnnRNNDataDescriptor_t y_shape, void* y,
                              cudnnTensorDescriptor_t h_shape, const void* hx, void* hy,
                              cudnnTensorDescriptor_t c_shape, const void* cx, void* cy,
                              std::size_t weight_bytes, const void* weights,
                              std::size_t workspace_bytes, void* workspace,
                              std::size_t reserve_bytes, void* reserve) {
  if (mode != CUDNN_FWD_MODE_TRAINING) fault("the host build imitates training only");
  const std::vector<const void*> states{hx, hy, cx, cy};
  return run(0,
             {handle, layer, lengths, x_shape, y_shape, h_shape, c_shape, states, weight_bytes,
              workspace_bytes, workspace, reserve_bytes, reserve},
             {x, y, weights},
             [=](const Pass& pass) { pass.forward(floats(x), floats(y), floats(weights)); });
}

cudnnStatus_t cudnnRNNBackwardData_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t layer, const std::int32_t* lengths,
    cudnnRNNDataDescriptor_t y_shape, const void* y, const void* dy,
    cudnnRNNDataDescriptor_t x_shape, void* dx, cudnnTensorDescriptor_t h_shape, const void* hx,
    const void* dhy, void* dhx, cudnnTensorDescriptor_t c_shape, const void* cx, const void* dcy,
    void* dcx, std::size_t weight_bytes, const void* weights, std::size_t workspace_bytes,
    void* workspace, std::size_t reserve_bytes, void* reserve) {
  const std::vector<const void*> states{hx, dhy, dhx, cx, dcy, dcx};
  return run(1,
             {handle, layer, lengths, x_shape, y_shape, h_shape, c_shape, states, weight_bytes,
              workspace_bytes, workspace, reserve_bytes, reserve},
             {dx, y, dy, weights}, [=](const Pass& pass) {
               pass.backward_data(floats(dx), floats(y), floats(dy), floats(weights));
             });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                         cudnnWgradMode_t mode, const std::int32_t* lengths,
                                         cudnnRNNDataDescriptor_t x_shape, const void* x,
                                         cudnnTensorDescriptor_t h_shape, const void* hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void* y,
                                         std::size_t weight_bytes, void* d_weights,
                                         std::size_t workspace_bytes, void* workspace,
                                         std::size_t reserve_bytes, void* reserve) {
  if (mode != CUDNN_WGRAD_MODE_ADD) return CUDNN_STATUS_NOT_SUPPORTED;
  const std::vector<const void*> states{hx};
  return run(2,
             {handle, layer, lengths, x_shape, y_shape, h_shape, h_shape, states, weight_bytes,
              workspace_bytes, workspace, reserve_bytes, reserve},
             {x, y, d_weights}, [=](const Pass& pass) {
               pass.backward_weights(floats(x), floats(y), floats(d_weights));
             });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
