#include <fmt/format.h>

#include <chrono>
#include <cmath>

#include <fedengine/federated/experiment.hpp>
#include <fedengine/federated/pretraining.hpp>

namespace fedengine::federated {

Experiment::Experiment(Settings settings, Task task, Device device,
                       std::unique_ptr<Algorithm> algorithm)
    : federation_(std::move(settings), std::move(task), device),
      algorithm_(algorithm ? std::move(algorithm) : make_algorithm(federation_.settings())),
      scorer_(federation_) {
  algorithm_->check(federation_.task());
  const nn::Architecture& architecture = federation_.task().architecture;
  global_ = initial_model(architecture, architecture.widths, federation_.random().fork("weights"));
  const NamedTensors& given = federation_.settings().initial_weights;
  global_.weights = (given.empty() ? global_.weights : global_.layout.pack(given)).to(device);
}

std::vector<std::string> Experiment::notices() const {
  std::vector<std::string> all = algorithm_->notices(federation_.settings(), federation_.task());
  for (std::string& notice : unread_settings(federation_.settings()))
    all.push_back(std::move(notice));
  return all;
}

RoundMetrics Experiment::next(const Progress& progress) {
  if (std::exchange(broken_, true)) throw std::logic_error("an earlier round failed part-way");
  const Settings& settings = federation_.settings();
  const Index number = next_round_++;

  Model model = global_;
  RoundMetrics metrics =
      number == 0 ? pretrain(model, progress) : play(*algorithm_, number, model, progress);
  if (number % settings.eval_every == 0 || number == settings.rounds) {
    const Score score = scorer_.score(model);
    if (!std::isfinite(score.loss)) {
      throw Diverged(
          fmt::format("round {}: the global model's test loss is NaN or infinite", number));
    }
    metrics.test_loss = score.loss;
    if (federation_.classifies()) metrics.test_accuracy = score.accuracy;
  }
  global_ = std::move(model);
  broken_ = false;
  return metrics;
}

RoundMetrics Experiment::pretrain(Model& model, const Progress& progress) {
  RoundMetrics total;
  if (!federation_.settings().initial_weights.empty()) return total;
  Index number = 0;
  for (Index layer = 0; layer < federation_.pretrained_layers(); ++layer) {
    for (Index epoch = 0; epoch < federation_.settings().pretrain_epochs; ++epoch) {
      const RoundMetrics part = play(Pretraining(layer), --number, model, progress);
      total.samples += part.samples;
      total.seconds += part.seconds;
      if (!algorithm_->communicates()) continue;
      total.bytes_up += part.bytes_up;
      total.bytes_down += part.bytes_down;
    }
  }
  return total;
}

RoundMetrics Experiment::play(const Algorithm& algorithm, Index number, Model& model,
                              const Progress& progress) {
  const auto start = std::chrono::steady_clock::now();
  Round round(federation_, number, progress);
  federation_.run([&] { algorithm.run(round, model); });
  RoundMetrics metrics = round.finish();
  metrics.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return metrics;
}

NamedTensors Experiment::weights() const {
  return global_.layout.unpack(global_.weights.to(Device::cpu()).clone());
}

}  // namespace fedengine::federated
