#include <fmt/format.h>

#include <algorithm>

#include <fedengine/datasets/partitioners.hpp>
#include <fedengine/engine/error.hpp>

namespace fedengine::datasets {
namespace {

// The clients that hold each class. Client k has class k; next come any classes that nobody has
// yet, and then others at random.
std::vector<std::vector<Index>> choose_holders(Index classes, Index labels, Index clients,
                                               Random& random) {
  std::vector<Index> unheld;
  for (Index label = clients; label < classes; ++label) unheld.push_back(label);
  random.shuffle(unheld);

  std::vector<std::vector<Index>> holders(classes);
  for (Index client = 0; client < clients; ++client) {
    holders[client % classes].push_back(client);
    for (Index held = 1; held < labels;) {
      const Index label = unheld.empty() ? random.below(classes) : unheld.back();
      if (!unheld.empty()) unheld.pop_back();
      if (!holders[label].empty() && holders[label].back() == client) continue;
      holders[label].push_back(client);
      ++held;
    }
  }
  return holders;
}

}  // namespace

Partition split_labels(const Dataset& data, Index labels, Index clients, Random random) {
  auto classes = samples_by_class(data);
  if (labels > std::ssize(classes)) {
    throw InputError(fmt::format("labels:{} is more than the {} classes that {} trains on", labels,
                                 classes.size(), data.name));
  }
  clients = population(data, clients);
  if (labels * clients > data.train_size) {
    throw InputError(fmt::format(
        "labels:{} needs {} samples for {} clients, and there are {}; use fewer clients", labels,
        labels * clients, clients, data.train_size));
  }
  std::vector<std::vector<std::int32_t>> held(clients);
  const auto holders = choose_holders(std::ssize(classes), labels, clients, random);
  for (std::size_t label = 0; label < classes.size(); ++label) {
    std::vector<std::int32_t>& samples = classes[label];
    const std::vector<Index>& own = holders[label];
    if (samples.size() < own.size()) {
      throw InputError(fmt::format(
          "labels:{} would share a class of {} samples among {} clients; use fewer clients", labels,
          samples.size(), own.size()));
    }
    random.shuffle(samples);
    for (std::size_t i = 0; !own.empty() && i < samples.size(); ++i)
      held[own[i % own.size()]].push_back(samples[i]);
  }

  Partition partition{.test = data.test_samples()};
  for (std::vector<std::int32_t>& own : held) {
    random.shuffle(own);
    partition.add_client(own);
  }
  return partition;
}

}  // namespace fedengine::datasets
