#include <algorithm>
#include <cmath>
#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/cuda/pixels.cuh>
#include <fedengine/kernels/pool.hpp>

namespace fedengine::kernels::cuda {
namespace {

void max_pool_forward(Context& context, const MaxPoolForward& op) {
  const PoolShape s = op.shape;
  const Pixels<Index> windows(s.out_height(), s.out_width());
  const Index count = s.images * s.out_height() * s.out_width();
  for_each(context, count, s.channels, [=] __device__(Index window, Index channel) {
    const auto [image, y, x] = windows.find(window);
    const float* plane = op.x + image * s.height * s.width * s.channels + channel;
    const Index top = y * s.stride - s.padding;
    const Index left = x * s.stride - s.padding;
    float best = 0;
    Index winner = -1;
    for (Index row = std::max<Index>(top, 0); row < std::min(top + s.kernel, s.height); ++row) {
      for (Index column = std::max<Index>(left, 0); column < std::min(left + s.kernel, s.width);
           ++column) {
        const Index pixel = row * s.width + column;
        const float value = plane[pixel * s.channels];
        if (winner < 0 || value > best || std::isnan(value)) {
          best = value;
          winner = pixel;
        }
      }
    }
    op.y[window * s.channels + channel] = best;
    op.winners[window * s.channels + channel] = static_cast<std::int32_t>(winner);
  });
}

/// Each element asks the windows that cover it whether it won, so no two threads add to one sum.
void max_pool_backward(Context& context, const MaxPoolBackward& op) {
  const PoolShape s = op.shape;
  const Index out_height = s.out_height();
  const Index out_width = s.out_width();
  const Pixels<Index> pixels(s.height, s.width);
  const Divisor<Index> stride(s.stride);
  const Index count = s.images * s.height * s.width;
  for_each(context, count, s.channels, [=] __device__(Index pixel, Index channel) {
    const auto [image, y, x] = pixels.find(pixel);
    const auto first = [&](Index at) {
      return stride.divide(std::max<Index>(at + s.padding - s.kernel + s.stride, 0)).quotient;
    };
    const auto end = [&](Index at, Index windows) {
      return std::min(stride.divide(at + s.padding).quotient + 1, windows);
    };
    float sum = 0;
    for (Index row = first(y); row < end(y, out_height); ++row) {
      for (Index column = first(x); column < end(x, out_width); ++column) {
        const Index at = ((image * out_height + row) * out_width + column) * s.channels + channel;
        if (op.winners[at] == y * s.width + x) sum += op.dy[at];
      }
    }
    op.dx[pixel * s.channels + channel] = sum;
  });
}

}  // namespace

void provide_pool(Backend& backend, Context& context) {
  provide(backend, context, max_pool_forward, max_pool_backward);
}

}  // namespace fedengine::kernels::cuda
