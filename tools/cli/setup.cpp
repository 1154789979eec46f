#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include <fedengine/datasets/split.hpp>
#include <fedengine/nn/models.hpp>
#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/model_file.hpp>
#include <fedengine/tools/cli/setup.hpp>
#include <fedengine/tools/report/text.hpp>

namespace fedengine::cli {
namespace {

datasets::Dataset load_with_progress(const Config& config) {
  std::optional<StatusLine> status;
  std::string current;
  const auto show = [&](std::string_view file, Index done, Index total) {
    if (std::exchange(current, file) != file) {
      status.emplace();
      print_notice(fmt::format("Downloading {}", file));
    }
    if (!status || done == total) return;
    const auto bytes = static_cast<double>(done);
    status->show("download", total > 0 ? bytes / static_cast<double>(total) : 0,
                 report::format_bytes(bytes));
  };
  return datasets::load(config.dataset, {.normalize = config.normalize, .progress = show});
}

}  // namespace

const datasets::Dataset& Setup::dataset(const Config& config) {
  const std::pair key(config.dataset, config.normalize);
  if (!datasets_.contains(key)) datasets_.emplace(key, load_with_progress(config));
  return datasets_.at(key);
}

std::unique_ptr<federated::Experiment> Setup::experiment(const Config& config) {
  // A missing GPU is refused before a download.
  choose_device(config.device, config.cuda);
  const datasets::Dataset& data = dataset(config);
  datasets::Partition partition = datasets::split(data, config.partition, config.clients,
                                                  Random(config.settings.seed).fork("partition"));
  note(fmt::format("Data: {}; {} training samples among {} clients, {} test samples, {} classes",
                   data.name, partition.samples.size(), partition.clients(), partition.test.size(),
                   data.classes));
  // The count may have come with the config of a run on another split.
  if (config.clients > 0 && config.partition.starts_with("file:") &&
      config.clients < datasets::split(data, config.partition, 0, Random()).clients()) {
    note(fmt::format(
        "Notice: only the split file's first {} clients are used; --clients auto takes all",
        config.clients));
  }
  return experiment(config, data, std::move(partition));
}

std::unique_ptr<federated::Experiment> Setup::experiment(const Config& config,
                                                         datasets::Dataset data,
                                                         datasets::Partition partition) {
  const auto [device, reason] = choose_device(config.device, config.cuda);
  note(fmt::format("Device: {}; {}", device.description(), reason));

  nn::Architecture architecture =
      nn::make_architecture(config.model, data.sample_shape, data.classes, config.projection);
  federated::Settings settings = config.settings;
  if (!config.init.empty()) settings.initial_weights = load_weights(config.init, architecture);

  auto made = std::make_unique<federated::Experiment>(
      std::move(settings),
      federated::Task{std::move(data), std::move(partition), std::move(architecture)}, device);
  for (const std::string& notice : made->notices()) note("Notice: " + notice);
  return made;
}

void Setup::note(const std::string& line) {
  if (std::ranges::count(notes_, line) == 0) notes_.push_back(line);
}

void Setup::say() {
  while (said_ < notes_.size()) print_notice(notes_[said_++]);
}

}  // namespace fedengine::cli
