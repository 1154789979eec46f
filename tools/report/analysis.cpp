// The second table: figures over seeds, the cost of a target accuracy, and the spread across
// clients.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <fedengine/tools/report/results.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::report {
namespace {

using federated::RoundMetrics;
using Figure = std::function<std::optional<double>(const RunResult&)>;
using Values = std::vector<double>;

// Runs that differ only in their seed.
struct Group {
  std::vector<std::string> identity;
  std::vector<const RunResult*> finished;
  std::size_t size = 0;

  Values values_of(const Figure& figure) const {
    Values values;
    for (const RunResult* run : finished) {
      if (const std::optional<double> value = figure(*run)) values.push_back(*value);
    }
    return values;
  }
};

std::vector<Group> group_by_all_but_seed(const std::vector<RunResult>& runs) {
  std::vector<Group> groups;
  for (const RunResult& run : runs) {
    std::vector<std::string> identity;
    for (const auto& [name, value] : run.identity) {
      if (name != "seed") identity.push_back(value);
    }
    const auto found = std::ranges::find(groups, identity, &Group::identity);
    Group& group = found != groups.end() ? *found : groups.emplace_back(Group{identity});
    ++group.size;
    if (run.stopped.empty()) group.finished.push_back(&run);
  }
  return groups;
}

double mean_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// With the sample standard deviation.
std::string mean_percent(const Values& values) {
  if (values.size() < 2) return values.empty() ? "-" : format_percent(values.front());
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return fmt::format("{} ± {:.2f}", format_percent(mean),
                     100 * std::sqrt(squares / static_cast<double>(values.size() - 1)));
}

// That of the models which the clients end up using.
RunResult::Measure accuracy_in_use(const RunResult& run) {
  return run.last(&RoundMetrics::personal_accuracy) ? &RoundMetrics::personal_accuracy
                                                    : &RoundMetrics::test_accuracy;
}

// For the runs that were given no target: the highest whole percent that all of them reach.
double usual_target(const std::vector<RunResult>& runs) {
  double target = 1;
  for (const RunResult& run : runs) {
    const RoundMetrics* best = run.best(accuracy_in_use(run));
    if (best != nullptr && run.stopped.empty())
      target = std::min(target, *(best->*accuracy_in_use(run)));
  }
  return std::floor(100 * target) / 100;
}

double target_of(const RunResult& run, double usual) { return run.target > 0 ? run.target : usual; }

// The rounds, or the bytes both ways, up to the first scored round that reached the target.
Figure cost_of(double usual, bool in_bytes) {
  return [=](const RunResult& run) -> std::optional<double> {
    const RunResult::Measure accuracy = accuracy_in_use(run);
    Index bytes = 0;
    for (const RoundMetrics& round : run.rounds) {
      bytes += round.bytes_up + round.bytes_down;
      if (round.*accuracy >= target_of(run, usual))
        return static_cast<double>(in_bytes ? bytes : round.round);
    }
    return {};
  };
}

// The mean over the runs that got there, and how many did.
std::string mean_cost(const Group& group, double usual, bool in_bytes) {
  const Values costs = group.values_of(cost_of(usual, in_bytes));
  if (costs.empty()) return group.finished.empty() ? "-" : "not reached";
  const std::string mean = in_bytes ? format_bytes(mean_of(costs))
                                    : fmt::to_string(std::round(10 * mean_of(costs)) / 10);
  return costs.size() == group.size ? mean
                                    : fmt::format("{} ({} of {})", mean, costs.size(), group.size);
}

}  // namespace

Table analysis_table(const std::vector<RunResult>& runs) {
  Table table;
  if (!any_has(runs, &RoundMetrics::test_accuracy) || runs.front().central) return table;
  if (std::ranges::none_of(runs, [](const RunResult& run) { return run.stopped.empty(); }))
    return table;
  const std::vector<Group> groups = group_by_all_but_seed(runs);
  for (const Setting& setting : runs.front().identity) {
    if (setting.name != "seed") table.columns.push_back({setting.name});
  }
  for (const Group& group : groups) table.rows.push_back(group.identity);

  const auto add = [&](std::string heading, const std::function<std::string(const Group&)>& cell) {
    table.columns.push_back({std::move(heading), true});
    for (std::size_t i = 0; i < groups.size(); ++i) table.rows[i].push_back(cell(groups[i]));
  };
  const auto add_percent = [&](const char* heading, const Figure& figure) {
    add(heading, [&](const Group& group) { return mean_percent(group.values_of(figure)); });
  };
  const auto add_last = [&](const char* heading, RunResult::Measure measure) {
    if (any_has(runs, measure))
      add_percent(heading, [&](const RunResult& run) { return run.last(measure); });
  };

  if (groups.size() < runs.size()) {
    add("seeds", [](const Group& group) {
      return group.finished.size() == group.size
                 ? fmt::to_string(group.size)
                 : fmt::format("{} of {}", group.finished.size(), group.size);
    });
    add_last("last accuracy", &RoundMetrics::test_accuracy);
    add_percent("best accuracy", [](const RunResult& run) {
      const RoundMetrics* best = run.best(&RoundMetrics::test_accuracy);
      return best != nullptr ? best->test_accuracy : std::nullopt;
    });
    add_last("personal accuracy", &RoundMetrics::personal_accuracy);
  }
  const double usual = usual_target(runs);
  const double target = target_of(runs.front(), usual);
  const bool one_target = std::ranges::all_of(
      runs, [&](const RunResult& run) { return target_of(run, usual) == target; });
  if (!one_target)
    add_percent("target", [&](const RunResult& run) { return target_of(run, usual); });
  add(one_target ? fmt::format("rounds to {:g}%", 100 * target) : "rounds to it",
      [&](const Group& group) { return mean_cost(group, usual, false); });
  add("sent until then", [&](const Group& group) { return mean_cost(group, usual, true); });
  add_last("clients' deviation", &RoundMetrics::client_deviation);
  add_last("clients' 10th percentile", &RoundMetrics::client_p10);
  return table;
}

}  // namespace fedengine::report
