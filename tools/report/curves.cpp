#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include <fedengine/tools/report/curves.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

using federated::RoundMetrics;
using Cost = double (*)(const RoundMetrics&);
using Measure = std::optional<double> RoundMetrics::*;

double rounds_of(const RoundMetrics& round) { return round.round > 0 ? 1 : 0; }
double seconds_of(const RoundMetrics& round) { return round.seconds; }
double bytes_of(const RoundMetrics& round) {
  return static_cast<double>(round.bytes_up + round.bytes_down);
}

// `measure`, in the rounds that have it, against the `cost` so far.
std::vector<Series> plot(const std::vector<RunResult>& runs, Measure measure, Cost cost,
                         Unit x_unit, double y_factor = 1) {
  std::vector<Series> all;
  for (const RunResult& run : runs) {
    Series& series = all.emplace_back(Series{run.label()});
    double spent = 0;
    for (const RoundMetrics& round : run.rounds) {
      spent += cost(round);
      if (const std::optional<double> y = round.*measure; y && std::isfinite(*y)) {
        series.points.push_back({spent / x_unit.size, *y * y_factor});
      }
    }
  }
  return all;
}

double largest_total(const std::vector<RunResult>& runs, Cost cost) {
  double largest = 0;
  for (const RunResult& run : runs) {
    double total = 0;
    for (const RoundMetrics& round : run.rounds) total += cost(round);
    largest = std::max(largest, total);
  }
  return largest;
}

Unit time_unit(double seconds) {
  if (seconds < 0.1) return {"ms", 1e-3};
  if (seconds < 600) return {"s", 1};
  return seconds < 36'000 ? Unit{"min", 60} : Unit{"h", 3600};
}

// On a linear axis, one run's exploding loss would flatten all the others.
Chart loss_chart(const std::vector<RunResult>& runs, const char* title, Measure loss) {
  Chart chart{title, runs.front().period(), "loss", plot(runs, loss, rounds_of, {"", 1}), true};
  double low = std::numeric_limits<double>::infinity();
  double high = 0;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      low = std::min(low, point.y);
      high = std::max(high, point.y);
    }
  }
  chart.logarithmic_y = low > 0 && high > 20 * low;
  if (chart.logarithmic_y) chart.y_label += " (log scale)";
  return chart;
}

}  // namespace

std::vector<Chart> learning_curves(const std::vector<RunResult>& runs) {
  if (runs.empty()) return {};
  const auto accuracy = [&](const char* title, std::string x_label, Cost cost, Unit unit,
                            Measure measure = &RoundMetrics::test_accuracy) {
    return Chart{title, std::move(x_label), "accuracy (%)", plot(runs, measure, cost, unit, 100),
                 cost == rounds_of};
  };
  std::vector<Chart> charts{
      accuracy("Test accuracy", runs.front().period(), rounds_of, {"", 1}),
      accuracy("Personal accuracy", "round", rounds_of, {"", 1}, &RoundMetrics::personal_accuracy),
      loss_chart(runs, "Test loss", &RoundMetrics::test_loss),
      loss_chart(runs, "Training loss", &RoundMetrics::train_loss)};
  if (const double seconds = largest_total(runs, seconds_of); seconds > 0) {
    const Unit unit = time_unit(seconds);
    charts.push_back(accuracy("Test accuracy against time",
                              fmt::format("training time ({})", unit.name), seconds_of, unit));
  }
  if (const double bytes = largest_total(runs, bytes_of); bytes > 0) {
    const Unit unit = byte_unit(bytes);
    charts.push_back(accuracy("Test accuracy against traffic",
                              fmt::format("sent up and down ({})", unit.name), bytes_of, unit));
  }
  std::erase_if(charts, [](const Chart& chart) {
    return std::ranges::all_of(chart.series, [](const Series& one) { return one.points.empty(); });
  });
  return charts;
}

}  // namespace fedengine::report
