#include <algorithm>

#include <fedengine/kernels/conv.hpp>
#include <fedengine/kernels/cuda/conv_paths.cuh>
#include <fedengine/kernels/cuda/gradient.hpp>
#include <fedengine/kernels/cuda/pixels.cuh>

namespace fedengine::kernels::cuda {
namespace {

Index out_pixels(const ConvShape& s) { return s.batch * s.out_height() * s.out_width(); }

ConvProducts choose_products(const Context& context, const ConvShape& s) {
  // Both paths index one client's arrays with ints.
  context.narrow(std::max({s.batch * s.height * s.width * s.channels, out_pixels(s) * s.filters,
                           s.filters * s.taps()}));
  const ConvPath path = context.options.conv_path;
  const bool cudnn = path == ConvPath::automatic ? suits_cudnn(s) : path == ConvPath::cudnn;
  return cudnn ? cudnn_products() : handwritten_products();
}

void conv_forward(Context& context, const ConvForward& op) {
  const ConvShape& s = op.shape;
  const MatrixShape result{s.clients, context.narrow(ResultPixels::count(s)),
                           context.narrow(s.filters)};
  choose_products(context, s)
      .forward(context, s, op.x, op.weight, {result, op.y, op.bias, s.epilogue, op.winners});
}

/// The gradient before ReLU and pooling: dy at each window's winner, and zero elsewhere.
const float* undo_relu_pool(Context& context, const ConvBackward& op) {
  const ConvShape& s = op.shape;
  const Index filters = s.filters;
  const Index height = s.y_height();
  const Index width = s.y_width();
  const Index count = s.clients * out_pixels(s);
  const Pixels<Index> pixels(s.out_height(), s.out_width());
  float* g = context.scratch(Scratch::gradient, count * filters);
  for_each(context, count, ceil_div(filters, 4), [=] __device__(Index pixel, Index quad) {
    const auto [image, y, x] = pixels.find(pixel);
    const Index left = filters - 4 * quad;
    Quad values{};
    if (y / 2 < height && x / 2 < width) {
      const Index from = ((image * height + y / 2) * width + x / 2) * filters + 4 * quad;
      values = load(op.dy + from, left);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i < left && op.winners[from + i] != y % 2 * 2 + x % 2) values[i] = 0;
      }
    }
    store(g + pixel * filters + 4 * quad, values, left);
  });
  return g;
}

const float* undo_epilogue(Context& context, const ConvBackward& op) {
  const ConvShape& s = op.shape;
  if (s.epilogue == Epilogue::none) return op.dy;
  if (s.pooled()) return undo_relu_pool(context, op);
  return undo_relu(context, s.clients * out_pixels(s) * s.filters, op.y, op.dy);
}

void conv_backward(Context& context, const ConvBackward& op) {
  const ConvShape& s = op.shape;
  const ConvProducts products = choose_products(context, s);
  const float* g = undo_epilogue(context, op);
  // First, because the weights may be their own gradient's target.
  if (op.dx != nullptr) {
    const MatrixShape x{s.clients, context.narrow(s.batch * s.height * s.width),
                        context.narrow(s.channels)};
    products.input_gradient(context, s, g, op.weight, {x, op.dx});
  }
  if (op.d_weight.data != nullptr) {
    const MatrixShape weight{s.clients, context.narrow(s.filters), context.narrow(s.taps())};
    products.parameter_gradients(context, s, g, op.x, {{weight, op.d_weight}, op.d_bias});
  } else {
    bias_gradient(context, s.clients, out_pixels(s), s.filters, g, op.d_bias);
  }
}

}  // namespace

bool suits_cudnn(const ConvShape& s) {
  const bool wide = std::min(s.channels, s.filters) >= 32 && s.channels % 4 + s.filters % 4 == 0;
  return s.clients == 1 && !s.pooled() && wide &&
         out_pixels(s) * s.filters * s.taps() >= Index{1} << 30;
}

void provide_conv(Backend& backend, Context& context) {
  provide(backend, context, conv_forward, conv_backward);
}

}  // namespace fedengine::kernels::cuda
