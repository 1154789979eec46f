#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include <fedengine/datasets/split.hpp>
#include <fedengine/federated/central.hpp>
#include <fedengine/nn/models.hpp>
#include <fedengine/tools/cli/console.hpp>
#include <fedengine/tools/cli/layer_file.hpp>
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
  datasets::LoadOptions options = config.load;
  options.progress = show;
  if (!config.init.empty()) options.vocabulary = load_vocabulary(config.init);
  return datasets::load(config.dataset, options);
}

nn::Architecture architecture_for(const Config& config, const datasets::Dataset& data) {
  nn::ModelOptions options = config.model_options;
  if (data.text != nullptr) {
    options.vocabulary = std::ssize(data.text->vocabulary);
    options.next_token = data.text->next_token;
  } else if (data.inputs.dtype() == DType::uint8) {
    options.low = data.scaling.shift;
    options.high = data.scaling.shift + 255 * data.scaling.scale;
  }
  return make_model(config.model, data.sample_shape, data.classes, options);
}

}  // namespace

const datasets::Dataset& Setup::dataset(const Config& config) {
  const std::tuple key(config.dataset, config.load.normalize, config.init);
  if (!datasets_.contains(key)) datasets_.emplace(key, load_with_progress(config));
  return datasets_.at(key);
}

std::unique_ptr<federated::Experiment> Setup::experiment(const Config& config) {
  // A missing GPU is refused before a download.
  choose_device(config.device, config.cuda);
  const datasets::Dataset& data = dataset(config);
  if (config.central) {
    note(fmt::format("Data: {}; {} training samples, {} test samples, {} classes", data.name,
                     data.train_size, data.size() - data.train_size, data.classes));
    return experiment(config, data, {});
  }
  return experiment(config, data, partition(config));
}

datasets::Partition Setup::partition(const Config& config) {
  const datasets::Dataset& data = dataset(config);
  datasets::Partition partition =
      datasets::split(data, config.partition, config.clients,
                      Random(config.settings.seed).fork("partition"), config.split);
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
  return partition;
}

std::unique_ptr<federated::Experiment> Setup::experiment(const Config& config,
                                                         datasets::Dataset data,
                                                         datasets::Partition partition) {
  const auto [device, reason] = choose_device(config.device, config.cuda);
  note(fmt::format("Device: {}; {}", device.description(), reason));

  nn::Architecture architecture = architecture_for(config, data);
  federated::Settings settings = config.settings;
  if (!config.init.empty()) {
    if (const auto notice = check_vocabulary(config.init, data)) note("Notice: " + *notice);
    settings.initial_weights = load_weights(config.init, architecture);
  }

  auto made =
      config.central
          ? federated::central_training(std::move(settings), std::move(data),
                                        std::move(architecture), device)
          : std::make_unique<federated::Experiment>(
                settings,
                federated::Task{std::move(data), std::move(partition), std::move(architecture)},
                device);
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
