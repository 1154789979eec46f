#include <fmt/format.h>

#include <algorithm>

#include <fedengine/engine/files.hpp>
#include <fedengine/tools/cli/client_results.hpp>
#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/describe.hpp>
#include <fedengine/tools/cli/model_file.hpp>
#include <fedengine/tools/cli/recorded_run.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {
namespace {

// What was left to the data or the optimiser is recorded as it turned out.
Plan settled(Plan plan, const federated::Federation& federation) {
  plan.runs.front().clients = federation.task().partition.clients();
  federated::Settings& settings = plan.runs.front().settings;
  settings.lr = federation.settings().rate();
  if (const double usual = federated::find_algorithm(settings.algorithm).server_lr; usual > 0) {
    settings.server_lr = settings.server_lr.value_or(usual);
  }
  return plan;
}

// A guess for the first round. Later ones go by the round before.
double samples_in_a_round(const federated::Federation& federation) {
  const datasets::Partition& partition = federation.task().partition;
  return static_cast<double>(partition.samples.size()) / static_cast<double>(partition.clients()) *
         static_cast<double>(federation.clients_per_round() * federation.settings().epochs);
}

}  // namespace

void record_stop(report::RunResult& result, const std::string& stopped, const std::string& cause) {
  const auto held = hold_interrupts();
  result.stopped = stopped;
  result.cause = cause;
  if (cause.empty()) return;
  print_notice(fmt::format("fedengine: {} {}: {}", result.label(), stopped, cause));
}

RecordedRun::RecordedRun(Plan plan, federated::Experiment& experiment, report::RunResult& result)
    : experiment_(experiment),
      result_(result),
      plan_(settled(std::move(plan), experiment.federation())),
      folder_(claim_folder(plan_)),
      page_(describe(plan_, folder_)),
      metrics_(folder_ / metrics_name,
               {experiment.is_personalized(), experiment.federation().settings().is_private(),
                !plan_.central()}),
      on_interrupt_([this] {
        finish("interrupted");
        print_notice(fmt::format("The finished rounds are in {}", folder_.string()));
      }) {
  const auto held = hold_interrupts();
  result_.target = plan_.runs.front().target_accuracy;
  result_.notes = scoring_notes(experiment);
}

void RecordedRun::play(const std::string& title) {
  const Index rounds = experiment_.federation().settings().rounds;
  double expected_samples = samples_in_a_round(experiment_.federation());
  std::string score;
  StatusLine status;
  const auto show = [&](Index round, double part) {
    if (round == 0 && part < 1) return status.show(title + "pretraining", 0, "");
    const double done = static_cast<double>(round - 1) + part;
    status.show(fmt::format("{}{} {}/{}", title, result_.period(), round, rounds),
                rounds > 0 ? done / static_cast<double>(rounds) : 1, score);
  };

  try {
    for (Index round = 0; !experiment_.done(); ++round) {
      const federated::RoundMetrics metrics = experiment_.next([&](Index samples) {
        show(round, std::min(static_cast<double>(samples) / expected_samples, 0.99));
      });
      const auto held = hold_interrupts();
      if (metrics.test_loss) {
        scored_model_ = model_file(experiment_);
        score = metrics.test_accuracy ? "accuracy " + report::format_percent(*metrics.test_accuracy)
                                      : fmt::format("loss {:.4g}", *metrics.test_loss);
      }
      result_.rounds.push_back(metrics);
      metrics_.append(metrics);
      if (round > 0 && metrics.samples > 0) expected_samples = static_cast<double>(metrics.samples);
      show(round, 1);
    }
    save_clients();
  } catch (const federated::Diverged& error) {
    finish("diverged", error.what());
  } catch (const std::exception& error) {
    finish("failed", error.what());
  }
  finish();
}

// Only after the last round, since part-way through one the clients' state is of neither.
void RecordedRun::save_clients() const {
  if (plan_.central()) return;
  const auto held = hold_interrupts();
  if (experiment_.federation().classifies())
    write_file_atomically(folder_ / clients_name, clients_csv(experiment_));
  if (const TensorFile own = personal_file(experiment_); !own.tensors.empty())
    save_safetensors(folder_ / personal_name, own);
}

void RecordedRun::finish(const std::string& stopped, const std::string& cause) {
  const auto held = hold_interrupts();
  if (std::exchange(finished_, true)) return;
  record_stop(result_, stopped, cause);
  if (!scored_model_.tensors.empty()) save_safetensors(folder_ / model_name, scored_model_);
  page_.runs = {result_};
  write_file_atomically(folder_ / report_name, report::to_html(page_));
}

}  // namespace fedengine::cli
