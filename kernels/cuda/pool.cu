#include <algorithm>
#include <cmath>
#include <cstdint>

#include <fedengine/kernels/cuda/launch.cuh>
#include <fedengine/kernels/cuda/pixels.cuh>
#include <fedengine/kernels/pool.hpp>

namespace fedengine::kernels::cuda {
namespace {

/// Which pixels each window covers, and the other way round. Both are numbered through all images.
class Windows {
 public:
  explicit Windows(const PoolShape& shape)
      : s_(shape),
        out_height_(shape.out_height()),
        out_width_(shape.out_width()),
        windows_(out_height_, out_width_),
        pixels_(shape.height, shape.width),
        stride_(shape.stride) {}

  Index count() const { return s_.images * out_height_ * out_width_; }
  Index pixel_count() const { return s_.images * s_.height * s_.width; }

  /// Calls body(pixel, its number within its image), row by row.
  template <class Body>
  __device__ void for_pixels_of(Index window, const Body& body) const {
    const auto [image, y, x] = windows_.find(window);
    const Index top = y * s_.stride - s_.padding;
    const Index left = x * s_.stride - s_.padding;
    const Index bottom = std::min(top + s_.kernel, s_.height);
    const Index right = std::min(left + s_.kernel, s_.width);
    for (Index row = std::max<Index>(top, 0); row < bottom; ++row) {
      for (Index column = std::max<Index>(left, 0); column < right; ++column) {
        const Index within = row * s_.width + column;
        body(image * s_.height * s_.width + within, within);
      }
    }
  }

  /// Calls body(window, the pixel's number within its image). A backward pass gathers from the
  /// windows like this, so that no two threads add to one sum.
  template <class Body>
  __device__ void for_windows_over(Index pixel, const Body& body) const {
    const auto [image, y, x] = pixels_.find(pixel);
    for (Index row = first(y); row < end(y, out_height_); ++row) {
      for (Index column = first(x); column < end(x, out_width_); ++column) {
        body((image * out_height_ + row) * out_width_ + column, y * s_.width + x);
      }
    }
  }

 private:
  __device__ Index first(Index at) const {
    return stride_.divide(std::max<Index>(at + s_.padding - s_.kernel + s_.stride, 0)).quotient;
  }
  __device__ Index end(Index at, Index windows) const {
    return std::min(stride_.divide(at + s_.padding).quotient + 1, windows);
  }

  PoolShape s_;
  Index out_height_, out_width_;
  Pixels<Index> windows_, pixels_;
  Divisor<Index> stride_;
};

void max_pool_forward(Context& context, const MaxPoolForward& op) {
  const Windows windows(op.shape);
  const Index channels = op.shape.channels;
  for_each(context, windows.count(), channels, [=] __device__(Index window, Index channel) {
    float best = 0;
    Index winner = -1;
    windows.for_pixels_of(window, [&](Index pixel, Index within) {
      const float value = op.x[pixel * channels + channel];
      if (winner < 0 || value > best || std::isnan(value)) {
        best = value;
        winner = within;
      }
    });
    op.y[window * channels + channel] = best;
    op.winners[window * channels + channel] = static_cast<std::int32_t>(winner);
  });
}

void max_pool_backward(Context& context, const MaxPoolBackward& op) {
  const Windows windows(op.shape);
  const Index channels = op.shape.channels;
  for_each(context, windows.pixel_count(), channels, [=] __device__(Index pixel, Index channel) {
    float sum = 0;
    windows.for_windows_over(pixel, [&](Index window, Index within) {
      const Index at = window * channels + channel;
      if (op.winners[at] == within) sum += op.dy[at];
    });
    op.dx[pixel * channels + channel] = sum;
  });
}

void average_pool_forward(Context& context, const AveragePoolForward& op) {
  const Windows windows(op.shape);
  const Index channels = op.shape.channels;
  const float share = op.shape.share();
  for_each(context, windows.count(), channels, [=] __device__(Index window, Index channel) {
    float sum = 0;
    windows.for_pixels_of(window,
                          [&](Index pixel, Index) { sum += op.x[pixel * channels + channel]; });
    op.y[window * channels + channel] = share * sum;
  });
}

void average_pool_backward(Context& context, const AveragePoolBackward& op) {
  const Windows windows(op.shape);
  const Index channels = op.shape.channels;
  const float share = op.shape.share();
  for_each(context, windows.pixel_count(), channels, [=] __device__(Index pixel, Index channel) {
    float sum = 0;
    windows.for_windows_over(
        pixel, [&](Index window, Index) { sum += op.dy[window * channels + channel]; });
    op.dx[pixel * channels + channel] = share * sum;
  });
}

}  // namespace

void provide_pool(Backend& backend, Context& context) {
  provide(backend, context, max_pool_forward, max_pool_backward, average_pool_forward,
          average_pool_backward);
}

}  // namespace fedengine::kernels::cuda
