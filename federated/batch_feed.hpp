#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <fedengine/datasets/dataset.hpp>
#include <fedengine/kernels/batch.hpp>

namespace fedengine::federated {

/// One step's samples for the first `clients` of a cohort: the same number of rows for each, of
/// which the last may be padding.
struct Batch {
  Index clients;
  Tensor inputs;     ///< [clients * batch, sample shape...], zero for padding.
  Tensor labels;     ///< int32 [clients * batch], -1 for padding.
  Tensor positions;  ///< Likewise: each row's place among all of the cohort's samples.
  Tensor rows;       ///< int32 [clients]: how many rows are not padding.
  Tensor counts;     ///< The same as floats.
  Tensor keys;       ///< int64 [clients]: a random key for this client and step.
};

/// A client's part in a pass over a cohort's data.
struct Lane {
  std::span<const std::int32_t> samples;
  Random random;
};

struct Pass {
  Index batch_size;
  Index epochs = 1;
  bool shuffle = false;
  float lr = 0;
};

/// Throws InputError if a cohort of this many samples cannot count its way through the epochs.
void check_visits(Index samples, Index epochs);

/// Deals out a cohort's batches. The whole pass is uploaded at its start and the device keeps each
/// client's place in it, so a step needs nothing from the host.
class BatchFeed {
 public:
  BatchFeed(const datasets::Dataset& data, Index capacity);

  /// Begins a pass. The lanes are in order of falling size, so that those with steps left are
  /// always the first few. Returns whether steps recorded during the last pass are still valid.
  bool start(std::span<const Lane> lanes, const Pass& pass);

  /// How many clients still have a batch at this step; 0 at the end of the pass.
  Index clients_at(Index step) const;

  /// The next batch of the first `clients` lanes, whose learning rates it writes to `rates`: 0 for
  /// one that has finished. With `trim`, a lone client's batch has no padding, and must be that of
  /// `step`.
  Batch next(Index clients, const Tensor& rates, Index step, bool trim) const;

 private:
  const datasets::Dataset& data_;
  Index batch_size_ = 0;
  std::vector<kernels::Cursor> starts_;
  Tensor cursors_;
  Tensor order_;
  Tensor sample_at_;
  Tensor rate_;
};

}  // namespace fedengine::federated
