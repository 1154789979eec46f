// `run`, `train` and `compare`.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/tools/cli/commands.hpp>
#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/describe.hpp>
#include <fedengine/tools/cli/exit_code.hpp>
#include <fedengine/tools/cli/recorded_run.hpp>
#include <fedengine/tools/cli/setup.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {
namespace {

namespace fs = std::filesystem;
using report::RunResult;

void note_unread_options(const Plan& plan, Setup& setup) {
  for (const Option& option : options(plan.central())) {
    const auto is_default = [&](const Config& config) { return option.is_default(config); };
    if (std::ranges::all_of(plan.runs, is_default)) continue;
    const std::vector<std::string> models = nn::models_reading(option.name);
    const auto has_one = [&](const Config& config) {
      return std::ranges::count(models, config.model.substr(0, config.model.find(':'))) > 0;
    };
    if (!plan.reads(option)) {
      setup.note(fmt::format("Notice: {} is only for --algorithm {}, so it is ignored", option.name,
                             option.algorithm));
    } else if (!models.empty() && std::ranges::none_of(plan.runs, has_one)) {
      setup.note(fmt::format("Notice: {} is only for --model {}, so it is ignored", option.name,
                             fmt::join(models, " or ")));
    }
  }
}

void print_summary(const std::vector<RunResult>& results, const fs::path& folder) {
  std::string text = report::to_text(report::summary_table(results)) + "\n";
  if (const report::Table analysis = report::analysis_table(results); !analysis.rows.empty()) {
    text += report::to_text(analysis) + "\n";
  }
  for (const std::string& note : report::notes_of(results)) text += note + "\n";
  print_result(
      fmt::format("{}Report: {}\n", text, report::printable((folder / report_name).string())));
}

int exit_code(const std::vector<RunResult>& results) {
  const auto finished = [](const RunResult& result) { return result.stopped.empty(); };
  return std::ranges::all_of(results, finished) ? exit_done : exit_failed;
}

// Such as "03-moon-lr-0.1". The number keeps apart labels that differ only in what is left out.
std::string folder_name(std::size_t number, std::size_t count, const std::string& label) {
  constexpr std::size_t longest = 100;
  std::string name = fmt::format("{:0{}}-", number, fmt::formatted_size("{}", count));
  for (const char letter : label.substr(0, longest)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.') {
      name += letter;
    } else if (!name.ends_with('-')) {
      name += '-';
    }
  }
  return name.substr(0, name.find_last_not_of("-.") + 1);
}

}  // namespace

int run(const Plan& asked) {
  refuse_if_used(asked);
  Setup setup;
  const Plan plan = setup.chosen(asked);
  const auto experiment = setup.experiment(plan.runs.front());
  note_unread_options(plan, setup);

  RunResult result{.identity = identities(plan).front(), .central = plan.central()};
  RecordedRun recorded(plan, *experiment, result);
  if (!recorded.resumed().empty()) setup.note(recorded.resumed());
  setup.say();
  recorded.play("");
  print_summary({result}, recorded.folder());
  return exit_code({result});
}

int compare(const Plan& asked) {
  refuse_if_used(asked);
  Setup setup;
  const Plan plan = setup.chosen(asked);
  const std::size_t count = plan.runs.size();
  const auto all_identities = identities(plan);

  // A mistake in the last run must not come to light after a night of the others.
  std::vector<std::string> names;
  for (std::size_t i = 0; i < count; ++i) {
    names.push_back(folder_name(i + 1, count, RunResult{all_identities[i]}.label()));
    const Plan own{
        {plan.runs[i]}, plan.out.empty() ? fs::path() : plan.out / names.back(), plan.resume};
    refuse_if_used(own);
    const auto experiment = setup.experiment(plan.runs[i]);
    if (!plan.resume) continue;
    const std::string resumed =
        Checkpoints(settled(own, experiment->federation()), *experiment).restore();
    if (!resumed.empty()) setup.note(resumed);
  }
  note_unread_options(plan, setup);

  Folder claimed(plan);
  claimed.begin();
  const fs::path& folder = claimed.path();
  setup.say();
  report::Page page = describe(plan, folder);
  const auto write_report = [&] {
    const auto held = hold_interrupts();
    write_file_atomically(folder / report_name, report::to_html(page));
  };
  const OnInterrupt on_interrupt([&] {
    write_report();
    print_summary(page.runs, folder);
  });

  for (std::size_t i = 0; i < count; ++i) {
    auto held = hold_interrupts();
    // So it counts until it ends in some other way.
    RunResult& result = page.runs.emplace_back(RunResult{all_identities[i], {}, "interrupted"});
    held.unlock();
    try {
      const auto experiment = setup.experiment(plan.runs[i]);
      RecordedRun recorded({{plan.runs[i]}, folder / names[i], plan.resume}, *experiment, result);
      recorded.play(fmt::format("{}/{} {}: ", i + 1, count, result.label()));
    } catch (const std::exception& error) {
      // Its files have changed since they were checked, or its folder cannot be written.
      record_stop(result, "failed", error.what());
    }
  }
  write_report();
  print_summary(page.runs, folder);
  return exit_code(page.runs);
}

}  // namespace fedengine::cli
