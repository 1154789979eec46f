#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include <fedengine/tools/report/results.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

using federated::RoundMetrics;

std::string percent(std::optional<double> share) { return share ? format_percent(*share) : "-"; }
std::string number(std::optional<double> value) {
  return value ? fmt::format("{:.4g}", *value) : "-";
}

template <class Number>
double total(const RunResult& run, Number RoundMetrics::* cost) {
  double sum = 0;
  for (const RoundMetrics& round : run.rounds) sum += static_cast<double>(round.*cost);
  return sum;
}

}  // namespace

std::optional<double> RunResult::last(Measure measure) const {
  std::optional<double> value;
  for (const RoundMetrics& round : rounds) {
    if (round.*measure) value = round.*measure;
  }
  return value;
}

const RoundMetrics* RunResult::best(Measure measure) const {
  const auto found = std::ranges::max_element(rounds, {}, measure);
  return found != rounds.end() && (*found).*measure ? &*found : nullptr;
}

bool any_has(const std::vector<RunResult>& runs, RunResult::Measure measure) {
  return std::ranges::any_of(runs,
                             [&](const RunResult& run) { return run.last(measure).has_value(); });
}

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
  Table table{.rows = {runs.size(), std::vector<std::string>()}};
  if (runs.empty()) return table;
  const auto add = [&](std::string heading,
                       const std::function<std::string(const RunResult&)>& cell,
                       bool numeric = true) {
    table.columns.push_back({std::move(heading), numeric});
    for (std::size_t i = 0; i < runs.size(); ++i) table.rows[i].push_back(cell(runs[i]));
  };
  const auto add_last = [&](const char* heading, RunResult::Measure measure, auto format) {
    if (any_has(runs, measure))
      add(heading, [&](const RunResult& run) { return format(run.last(measure)); });
  };

  const RunResult& first = runs.front();
  for (std::size_t i = 0; i < first.identity.size(); ++i) {
    add(first.identity[i].name, [&](const RunResult& run) { return run.identity[i].value; }, false);
  }
  add(fmt::format("{}s run", first.period()), [](const RunResult& run) {
    return std::to_string(run.rounds.empty() ? 0 : run.rounds.back().round);
  });
  constexpr auto accuracy = &RoundMetrics::test_accuracy;
  if (any_has(runs, accuracy)) {
    add_last("last accuracy", accuracy, percent);
    add("best accuracy", [](const RunResult& run) {
      return run.best(accuracy) != nullptr ? percent(run.best(accuracy)->test_accuracy) : "-";
    });
    add(fmt::format("best {}", first.period()), [](const RunResult& run) {
      return run.best(accuracy) != nullptr ? std::to_string(run.best(accuracy)->round) : "-";
    });
  }
  const auto has_only_loss = [](const RunResult& run) {
    return run.last(&RoundMetrics::test_loss) && !run.last(accuracy);
  };
  if (std::ranges::any_of(runs, has_only_loss))
    add_last("last loss", &RoundMetrics::test_loss, number);
  add_last("personal accuracy", &RoundMetrics::personal_accuracy, percent);
  add_last("epsilon", &RoundMetrics::epsilon, number);
  add("training time",
      [](const RunResult& run) { return format_duration(total(run, &RoundMetrics::seconds)); });
  if (!first.central) {
    add("sent up",
        [](const RunResult& run) { return format_bytes(total(run, &RoundMetrics::bytes_up)); });
    add("sent down",
        [](const RunResult& run) { return format_bytes(total(run, &RoundMetrics::bytes_down)); });
  }
  if (std::ranges::any_of(runs, [](const RunResult& run) { return !run.stopped.empty(); })) {
    add(
        "outcome",
        [](const RunResult& run) { return run.stopped.empty() ? "finished" : run.stopped; }, false);
  }
  return table;
}

std::vector<std::string> notes_of(const std::vector<RunResult>& runs) {
  std::vector<std::string> notes;
  for (const RunResult& run : runs) {
    for (const std::string& note : run.notes) {
      if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
  }
  return notes;
}

}  // namespace fedengine::report
