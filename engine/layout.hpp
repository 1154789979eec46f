#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fedengine/engine/tensor.hpp>

namespace fedengine {

/// Where one named tensor lies in a row of a flat buffer.
struct Slot {
  std::string name;
  Shape shape;     ///< PyTorch's.
  Shape strides;   ///< Without gaps, in the order that the kernels want.
  Index offset;    ///< On a cache line. The padding before it stays zero.
  Index end;       ///< The next slot's offset.
  bool statistic;  ///< Measured, as BatchNorm's running mean is, and not learned.
};

/// How a model's tensors are laid end to end, so that a whole model is one vector, and a cohort of
/// models one matrix [clients, size()].
class Layout {
 public:
  /// Appends a slot shaped like `like`, with its axes in the same order in memory. Statistics
  /// come after all else.
  void add(std::string name, const Tensor& like, bool statistic = false);

  const std::vector<Slot>& slots() const { return slots_; }
  const Slot& slot(std::string_view name) const;
  /// Floats in a row, with the padding.
  Index size() const { return slots_.empty() ? 0 : slots_.back().end; }
  /// Floats in a row before its statistics.
  Index learned_size() const;
  bool has_statistics() const { return learned_size() < size(); }
  /// Zeroes the statistics in every row of `flat`.
  void clear_statistics(const Tensor& flat) const;
  /// Floats in the model itself.
  Index numel() const;

  /// A slot's tensor in every row of `flat`: [clients, slot shape...].
  static Tensor view(const Tensor& flat, const Slot& slot);

  /// Views of the tensors in one row of `flat`.
  NamedTensors unpack(const Tensor& flat, Index row = 0) const;

  /// A new row [1, size()] on the host. Throws, naming the tensor, unless `tensors` has exactly the
  /// slots' names and shapes, apart from PyTorch's num_batches_tracked counters.
  Tensor pack(const NamedTensors& tensors) const;

 private:
  std::vector<Slot> slots_;
};

}  // namespace fedengine
