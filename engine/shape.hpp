#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include <fedengine/kernels/elementwise.hpp>

namespace fedengine {

using kernels::Index;

/// One number for each axis of a tensor, up to six: its sizes, its strides, or an order of axes.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Index> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const Index> values) {
    for (const Index value : values) push_back(value);
  }

  int rank() const { return rank_; }
  Index& operator[](int axis) { return values_[axis]; }
  Index operator[](int axis) const { return values_[axis]; }
  Index* begin() { return values_.data(); }
  Index* end() { return begin() + rank_; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return begin() + rank_; }
  bool operator==(const Shape& other) const = default;

  /// The product of the sizes.
  Index numel() const {
    Index product = 1;
    for (const Index size : *this) product *= size;
    return product;
  }

  void push_back(Index value) {
    if (rank_ == kernels::max_rank) throw_too_many_axes();
    values_[rank_++] = value;
  }

  /// The axes from `first` up to, but without, `last`.
  Shape slice(int first, int last) const {
    return Shape(std::span(begin() + first, begin() + last));
  }
  Shape without(int axis) const { return slice(0, axis) + slice(axis + 1, rank_); }
  Shape operator+(const Shape& more) const {
    Shape joined = *this;
    for (const Index value : more) joined.push_back(value);
    return joined;
  }

  /// `axis` counted from the front; negative ones count from the back. Throws if there is none.
  int axis(int axis, std::string_view op) const;

  /// "[2, 3]"
  std::string str() const;

 private:
  [[noreturn]] static void throw_too_many_axes();

  kernels::Extents values_{};  // Zero past the rank, so that equality is that of the members.
  int rank_ = 0;
};

/// Row-major strides.
Shape contiguous_strides(const Shape& shape);

/// Strides without gaps that lay the axes out in the order that `like` does.
Shape dense_strides(const Shape& shape, const Shape& like);

/// Strides of [..., channels, height, width] with the channels innermost.
Shape channels_last_strides(const Shape& shape);

/// The shape that both expand to under NumPy's rules.
Shape broadcast_shapes(const Shape& a, const Shape& b, std::string_view op);

}  // namespace fedengine
