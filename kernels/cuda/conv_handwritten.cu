#include <algorithm>

#include <fedengine/kernels/cuda/conv_paths.cuh>
#include <fedengine/kernels/cuda/gemm.cuh>
#include <fedengine/kernels/cuda/pixels.cuh>

// Convolution as implicit GEMM: each pass is a matrix product whose operands are views of the
// images and the weights, so the matrix of patches is never written out.
namespace fedengine::kernels::cuda {
namespace {

int to_int(Index size) { return static_cast<int>(size); }  // conv.cu has checked the sizes.

/// Numbers a kernel's taps [kernel_height, kernel_width, planes].
class Taps {
 public:
  struct Tap {
    int y, x, plane;
  };

  Taps(const ConvShape& s, Index planes) : planes_(planes), width_(s.kernel_width) {}

  __device__ Tap find(int number) const {
    const auto [position, plane] = planes_.divide(number);
    const auto [y, x] = width_.divide(position);
    return {y, x, plane};
  }

 private:
  Divisor<int> planes_, width_;
};

/// A view of images [batch, height, width, planes], in which a line is one patch.
struct ImageView : ViewBase {
  ImageView(const ConvShape& s, const float* images, Index rows, Index columns, Index depth)
      : ViewBase({images, s.batch * rows * columns * depth},
                 s.kernel_height * s.kernel_width * depth, depth),
        height(to_int(rows)),
        width(to_int(columns)),
        planes(to_int(depth)) {}

  __device__ Step step(int image, int y, int x, int plane) const {
    return {((image * height + y) * width + x) * planes + plane, y, x};
  }

  int height, width, planes;
};

/// [pixel of the result, (tap, channel)] -> the element of x that the tap reads for that pixel.
struct Patches : ImageView {
  Patches(const ConvShape& s, const float* x)
      : ImageView(s, x, s.height, s.width, s.channels),
        pixels(s),
        taps(s, s.channels),
        stride(to_int(s.stride)),
        padding(to_int(s.padding)) {}

  __device__ Step slow(int pixel) const {
    const auto [image, y, x] = pixels.find(pixel);
    return step(image, y * stride - padding, x * stride - padding, 0);
  }
  __device__ Step fast(int tap) const {
    const auto [y, x, channel] = taps.find(tap);
    return step(0, y, x, channel);
  }

  ResultPixels pixels;
  Taps taps;
  int stride, padding;
};

/// [pixel of x, (tap, filter)] -> g where that tap read that pixel: at (pixel + padding - tap) /
/// stride, if that is whole. It is when pixel + padding and tap leave the same remainder.
struct GradientPatches : ImageView {
  GradientPatches(const ConvShape& s, const float* g)
      : ImageView(s, g, s.out_height(), s.out_width(), s.filters),
        pixels(s.height, s.width),
        taps(s, s.filters),
        by_stride(s.stride),
        padding(to_int(s.padding)),
        beyond(to_int(std::max(height + s.kernel_height, width + s.kernel_width))) {}

  __device__ Step slow(int pixel) const {
    const auto [image, y, x] = pixels.find(pixel);
    return strided_step(image, y + padding, x + padding, 0, 1);
  }
  __device__ Step fast(int tap) const {
    const auto [y, x, filter] = taps.find(tap);
    return strided_step(0, y, x, filter, -1);
  }

  /// Remainders that do not cancel throw the sum of two steps off the image.
  __device__ Step strided_step(int image, int y, int x, int filter, int sign) const {
    const auto [row, y_left] = by_stride.divide(y);
    const auto [column, x_left] = by_stride.divide(x);
    return {step(image, sign * row, sign * column, filter).offset, sign * (row + y_left * beyond),
            sign * (column + x_left * beyond)};
  }

  Pixels<int> pixels;
  Taps taps;
  Divisor<int> by_stride;
  int padding, beyond;
};

/// [(tap, filter), channel] -> the weight.
struct WeightsByTap : DenseView {
  WeightsByTap(const ConvShape& s, PerClient weight)
      : DenseView(weight, to_int(s.channels)), filters(s.filters), taps(to_int(s.taps())) {}

  __device__ Step slow(int line) const {
    const auto [position, filter] = filters.divide(line);
    return {filter * taps + position * length};
  }

  Divisor<int> filters;
  int taps;
};

void forward(Context& context, const ConvShape& s, const float* x, PerClient weight,
             const ActivationOutput& output) {
  const int taps = to_int(s.taps());
  gemm<Depth::fast, Depth::fast>(context, taps, Patches(s, x), DenseView(weight, taps), output);
}

void input_gradient(Context& context, const ConvShape& s, const float* g, PerClient weight,
                    const ActivationOutput& output) {
  gemm<Depth::fast, Depth::slow>(context, to_int(s.kernel_height * s.kernel_width * s.filters),
                                 GradientPatches(s, g), WeightsByTap(s, weight), output);
}

void parameter_gradients(Context& context, const ConvShape& shape, const float* g, const float* x,
                         const ParameterOutput& output) {
  ConvShape s = shape;
  s.epilogue = Epilogue::none;  // g's pixels are in their plain order.
  const Index pixels = ResultPixels::count(s);
  gemm<Depth::slow, Depth::slow>(context, to_int(pixels),
                                 DenseView({g, pixels * s.filters}, to_int(s.filters)),
                                 Patches(s, x), output);
}

}  // namespace

ConvProducts handwritten_products() { return {forward, input_gradient, parameter_gradients}; }

}  // namespace fedengine::kernels::cuda
