#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fedengine/kernels/trimmed_mean.hpp>
#include <fedengine/tests/conformance/suite.hpp>

namespace fedengine::conformance {
namespace {

using kernels::TrimmedMean;

void trimmed_mean(const TrimmedMean& op) {
  std::vector<double> column(op.rows);
  for (Index j = 0; j < op.size; ++j) {
    for (Index i = 0; i < op.rows; ++i) column[i] = op.x[i * op.size + j];
    op.y[j] = not_a_number;
    if (!std::ranges::all_of(column, [](double value) { return std::isfinite(value); })) continue;
    std::ranges::sort(column);
    const double sum = std::accumulate(column.begin() + op.trim, column.end() - op.trim, 0.0);
    op.y[j] = static_cast<float>(sum / static_cast<double>(op.rows - 2 * op.trim));
  }
}

void check(Trial& trial, Index rows, Index size, Index trim) {
  trial.misalign(size % 2 == 1);
  std::vector<float> values = trial.uniform(rows * size);
  // Every other column has ties, and one has outliers that must leave no trace.
  for (Index at = 0; at < rows * size; ++at) {
    if (at % size % 2 == 1) values[at] = std::round(2 * values[at]) / 2;
  }
  for (Index i = 0; i < trim; ++i) values[i * size] = 1e30F;
  for (Index j = 1; const float bad : {not_a_number, infinity, -infinity}) {
    if (size > 8) values[trial.random().below(rows) * size + size - j++] = bad;
  }
  const auto x = trial.input("x", values);
  const auto y = trial.output("y", size, {static_cast<double>(rows + 2) * roundoff});
  trial.run([&](Side on) { return TrimmedMean{rows, size, trim, on(x), on(y)}; });
}

}  // namespace

void add_trimmed_mean(kernels::Backend& reference, Cases& cases) {
  reference.provide<TrimmedMean>(trimmed_mean);
  for (const Index rows : {1, 2, 3, 4, 5, 8, 9, 10, 17, 50, 129}) {
    const Index size = rows == 10 ? 5'003 : 1 + rows * 13 % 70;
    for (const Index trim : {rows / 5, (rows - 1) / 2}) {
      cases.push_back({fmt::format("trimmed_mean/rows={} size={} trim={}", rows, size, trim),
                       [=](Trial& trial) { check(trial, rows, size, trim); }});
      if (rows < 3) break;
    }
  }
}

}  // namespace fedengine::conformance
