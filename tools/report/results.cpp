#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <fedengine/tools/report/results.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

using federated::RoundMetrics;

std::vector<std::string> summary_row(const RunResult& run) {
  const RoundMetrics* last = nullptr;
  const RoundMetrics* best = nullptr;
  RoundMetrics total;
  for (const RoundMetrics& round : run.rounds) {
    total.round = round.round;
    total.seconds += round.seconds;
    total.bytes_up += round.bytes_up;
    total.bytes_down += round.bytes_down;
    if (round.test_accuracy) last = &round;
    if (round.test_accuracy && (best == nullptr || round.test_accuracy > best->test_accuracy)) {
      best = &round;
    }
  }
  const auto accuracy = [](const RoundMetrics* round) {
    return round != nullptr && round->test_accuracy ? format_percent(*round->test_accuracy) : "-";
  };

  std::vector<std::string> row;
  row.reserve(run.identity.size());
  for (const Setting& setting : run.identity) row.push_back(setting.value);
  row.insert(row.end(),
             {std::to_string(total.round), accuracy(last), accuracy(best),
              best != nullptr ? std::to_string(best->round) : "-", format_duration(total.seconds),
              format_bytes(static_cast<double>(total.bytes_up)),
              format_bytes(static_cast<double>(total.bytes_down))});
  return row;
}

}  // namespace

std::string RunResult::label() const {
  std::vector<std::string> parts;
  for (const auto& [name, value] : identity) {
    // "moon" speaks for itself, but "0.1", "all" and "true" do not.
    const bool clear = name == "algorithm" || name == "model" || name == "partition";
    parts.push_back(clear ? value : fmt::format("{} {}", name, value));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

Table summary_table(const std::vector<RunResult>& runs) {
  Table table;
  if (runs.empty()) return table;
  for (const Setting& setting : runs.front().identity) table.columns.push_back({setting.name});
  for (const char* heading : {"rounds run", "last accuracy", "best accuracy", "best round",
                              "training time", "sent up", "sent down"}) {
    table.columns.push_back({heading, true});
  }
  const bool any_stopped =
      std::ranges::any_of(runs, [](const RunResult& run) { return !run.stopped.empty(); });
  if (any_stopped) table.columns.push_back({"outcome"});

  for (const RunResult& run : runs) {
    table.rows.push_back(summary_row(run));
    if (any_stopped) table.rows.back().push_back(run.stopped.empty() ? "finished" : run.stopped);
  }
  return table;
}

}  // namespace fedengine::report
