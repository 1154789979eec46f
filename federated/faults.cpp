#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/federated/faults.hpp>
#include <fedengine/federated/model.hpp>
#include <fedengine/federated/robust.hpp>
#include <fedengine/federated/sampling.hpp>

namespace fedengine::federated {

std::vector<Index> choose_faulty(const Settings& settings, Index clients) {
  const Index count = std::llround(settings.faulty * static_cast<double>(clients));
  return sample_clients(clients, count, Random(settings.seed).fork("faulty"));
}

Tensor flipped_labels(const Task& task, const std::vector<Index>& clients) {
  auto labels = task.data.labels.to_vector<std::int32_t>();
  const auto last = static_cast<std::int32_t>(task.data.classes - 1);
  for (const Index client : clients) {
    for (const std::int32_t sample : task.partition.samples_of(client))
      labels[sample] = last - labels[sample];
  }
  return Tensor::from(labels, task.data.labels.shape());
}

Tensor as_sent(const Round& round, const Cohort& cohort, const Tensor& values,
               const Tensor& origin) {
  const Settings& settings = round.settings();
  const auto is_faulty = [&](Index client) { return round.federation().is_faulty(client); };
  if (settings.fault == Fault::label_flip || std::ranges::none_of(cohort.clients(), is_faulty))
    return values;

  const auto if_faulty = [&](double value) {
    return cohort.per_client([&](Index k) { return is_faulty(k) ? value : 0; }).reshape({-1, 1});
  };
  if (settings.fault == Fault::noise) {
    std::vector<std::uint64_t> keys;
    for (const Index client : cohort.clients())
      keys.push_back(round.random("faults").fork(client).key());
    return values + noise_on_weights(cohort.layout(), keys, round.device()) *
                        if_faulty(settings.fault_scale);
  }
  const Tensor updates = values - origin;
  cohort.layout().clear_statistics(updates);
  return values - updates * if_faulty(1 + settings.fault_scale);
}

std::vector<std::string> too_few_to_matter(const Federation& federation) {
  const Settings& settings = federation.settings();
  const Index clients = federation.task().partition.clients();
  const Index sampled = federation.clients_per_round();
  std::vector<std::string> notices;
  if (settings.faulty > 0 && choose_faulty(settings, clients).empty())
    notices.push_back(fmt::format("faulty {} of {} clients is nobody", settings.faulty, clients));
  if (settings.aggregate == Aggregation::trimmed_mean && tolerated(settings, sampled) == 0) {
    notices.push_back(fmt::format("tolerate {} of {} participants is nobody, so nothing is trimmed",
                                  settings.tolerate, sampled));
  }
  if (settings.aggregate == Aggregation::krum && settings.krum_keep >= sampled) {
    notices.push_back(
        fmt::format("krum-keep takes all {} participants, so krum is a plain mean", sampled));
  }
  return notices;
}

}  // namespace fedengine::federated
