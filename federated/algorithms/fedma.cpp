// FedMA (Wang et al., 2020). Clients' hidden units come in no particular order, so they are matched
// before they are averaged, one layer at a time. A round is one pass through the layers:
//
//     clients:  train a whole network of the original widths
//     for each hidden layer:
//       server:   matches the clients' units, and averages those that match into a global layer
//       clients:  adopt and freeze it, rewire the next layer to it, and retrain what is left
//     server:   averages each class's output weights by the clients' shares of that class
//
// A global layer is wider than a client's, since not every unit finds a match. The next round's
// clients cut their own units out of it again, so the growth does not accumulate.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include <fedengine/federated/algorithm.hpp>
#include <fedengine/federated/matching/layers.hpp>
#include <fedengine/federated/matching/matcher.hpp>
#include <fedengine/federated/matching/surgery.hpp>
#include <fedengine/kernels/fixed_point.hpp>

namespace fedengine::federated {
namespace {

struct Options {
  UnitPrior prior;
  bool shrink;
  bool shared_start;
  Index retrain_epochs;

  bool start_apart(const Settings& settings) const {
    return !shared_start && settings.initial_weights.empty();
  }
};

// What the server keeps from a pass, as int32 on the host: its clients in ascending order, and for
// each hidden layer their maps [clients, units].
constexpr const char* matched_clients = "matched_clients";
std::string maps_name(Index layer) { return "maps." + std::to_string(layer); }

// The network of the original widths that the last pass's maps cut out of the global one.
NamedTensors cut_out(NamedTensors model, const Layers& layers, Round& round, Index client) {
  const NamedTensors& state = round.server_state();
  const Tensor& matched = state.at(matched_clients);
  const std::span known(matched.data<std::int32_t>(), matched.numel());
  Index row = std::ranges::lower_bound(known, client) - known.begin();
  if (row == matched.numel() || known[row] != client) {
    row = round.random("borrowed maps").fork(client).below(matched.numel());
  }
  for (Index layer = 0; const nn::PermutationGroup& group : layers.hidden) {
    const auto map = state.at(maps_name(layer++)).select(0, row).to_vector<std::int32_t>();
    for (const auto* axes : {&group.producers, &group.consumers}) {
      for (const nn::UnitAxis& axis : *axes) {
        model[axis.tensor] = gather_units(model[axis.tensor], axis, map);
      }
    }
  }
  return model;
}

// The bound is that of the other algorithms' means. It also keeps the matcher's products finite.
bool is_sound(const Tensor& row) {
  return std::ranges::all_of(std::span(row.data(), row.numel()),
                             [](float w) { return std::abs(w) < kernels::fixed_point_limit; });
}

// One round. Between trainings everything is on the host.
class Pass {
 public:
  Pass(Round& round, const Options& options)
      : round_(round),
        options_(options),
        layers_(layers_of(round.task())),
        merged_(initial_model(architecture(), architecture().widths)) {
    for (const Index client : round.participants()) clients_[client] = {};
  }

  Model run(const Model& global) {
    const NamedTensors last = global.layout.unpack(global.weights.to(Device::cpu()));
    train(0, [&](Index client) { return first_model(client, last); });
    for (Index layer = 0; layer < std::ssize(layers_.hidden); ++layer) {
      merge_hidden(layer);
      train(layer + 1, [&](Index client) { return rewired_model(client, layer); });
    }
    merge_output();

    std::vector<std::int32_t> ids;
    ids.reserve(clients_.size());
    for (const auto& [id, client] : clients_) ids.push_back(static_cast<std::int32_t>(id));
    round_.server_state()[matched_clients] = Tensor::from(ids, {std::ssize(ids)});
    return {merged_.widths, merged_.layout, merged_.layout.pack(shared_).to(round_.device())};
  }

 private:
  struct Client {
    Tensor units;        ///< Its layer that is matched next.
    UnitMap map;         ///< Where those units went.
    NamedTensors later;  ///< Its layers after that one.
    bool sound = true;
  };

  const nn::Architecture& architecture() const { return round_.task().architecture; }

  NamedTensors first_model(Index client, const NamedTensors& global) const {
    const bool first_pass = !round_.server_state().contains(matched_clients);
    if (first_pass && options_.start_apart(round_.settings())) {
      const Model own = initial_model(architecture(), architecture().widths,
                                      round_.random("own weights").fork(client));
      return own.layout.unpack(own.weights);
    }
    round_.count_download(merged_.layout.numel());
    return first_pass ? global : cut_out(global, layers_, round_, client);
  }

  NamedTensors rewired_model(Index id, Index layer) {
    Client& client = clients_.at(id);
    NamedTensors model = std::exchange(client.later, {});
    for (const nn::UnitAxis& axis : layers_.hidden[layer].consumers) {
      model[axis.tensor] =
          scatter_units(model[axis.tensor], axis, client.map, merged_.widths[layer]);
    }
    model.insert(shared_.begin(), shared_.end());
    return model;
  }

  // Trains every client from start(client), with its first `stage` layers frozen.
  void train(Index stage, const std::function<NamedTensors(Index client)>& start) {
    LocalTraining training = round_.training();
    training.stage = stage;
    if (stage > 0 && options_.retrain_epochs > 0) training.epochs = options_.retrain_epochs;
    for (const auto& [name, tensor] : shared_) training.frozen.push_back(name);

    round_.for_each_cohort(merged_.widths, [&](Cohort& cohort) {
      Tensor rows = Tensor::empty(cohort.weights().shape());
      for (Index row = 0; const Index client : cohort.clients()) {
        rows.narrow(0, row++, 1).copy_from(cohort.layout().pack(start(client)));
      }
      cohort.weights().copy_from(rows);
      cohort.train(training);
      rows = cohort.weights().to(Device::cpu());
      for (Index row = 0; const Index client : cohort.clients()) {
        keep(clients_.at(client), rows.narrow(0, row++, 1), stage);
      }
    });

    round_.check();
    for (const Index client : round_.participants()) {
      if (!clients_.at(client).sound) round_.diverged(client, "weights are in the millions,");
    }
  }

  // Copies what is still the client's own out of the trainer's buffer.
  void keep(Client& client, const Tensor& row, Index stage) const {
    client.sound = is_sound(row);
    NamedTensors model = merged_.layout.unpack(row);
    if (stage < std::ssize(layers_.hidden)) {
      client.units = read_units(model, layers_.hidden[stage]);
      for (const nn::UnitAxis& axis : layers_.hidden[stage].producers) model.erase(axis.tensor);
    }
    for (const auto& [name, tensor] : model) {
      if (!shared_.contains(name)) client.later[name] = tensor.clone();
    }
  }

  void merge_hidden(Index layer) {
    const nn::PermutationGroup& group = layers_.hidden[layer];
    std::vector<Tensor> sent;
    for (auto& [id, client] : clients_) {
      round_.count_upload(client.units.numel());
      sent.push_back(std::exchange(client.units, {}));
    }
    UnitPrior prior = options_.prior;
    if (merged_.layout.slot(group.producers.back().tensor).shape.rank() > 1) prior.bias = 0;
    const Matching matching = match_units(sent, prior, round_.random("matching").fork(layer));
    const Tensor means = matching.global.means(options_.shrink);

    merged_.widths[layer] = means.size(0);
    merged_ = initial_model(architecture(), merged_.widths);
    for (const nn::UnitAxis& axis : group.producers) {
      shared_[axis.tensor] = Tensor::empty(merged_.layout.slot(axis.tensor).shape);
    }
    write_units(shared_, group, means);

    UnitMap maps;
    for (Index k = 0; auto& [id, client] : clients_) {
      client.map = matching.maps[k++];
      maps.insert(maps.end(), client.map.begin(), client.map.end());
      round_.count_download(means.numel() + group.units);
    }
    round_.server_state()[maps_name(layer)] = Tensor::from(maps, {std::ssize(sent), group.units});
  }

  void merge_output() {
    const std::vector<std::vector<double>> shares = class_shares();
    for (const std::string& name : layers_.output) {
      const Shape& shape = merged_.layout.slot(name).shape;
      const Index inputs = shape.numel() / shape[0];
      std::vector<double> mean(shape.numel());
      for (Index k = 0; const auto& [id, client] : clients_) {
        const std::vector<float> own = client.later.at(name).to_vector();
        for (Index i = 0; i < shape.numel(); ++i) mean[i] += shares[k][i / inputs] * own[i];
        round_.count_upload(shape.numel());
        ++k;
      }
      shared_[name] = Tensor::from(std::vector<float>(mean.begin(), mean.end()), shape);
    }
  }

  // [clients][classes]: each one's part of the round's samples of a class, or an equal part if
  // there are none.
  std::vector<std::vector<double>> class_shares() const {
    const Task& task = round_.task();
    const auto labels = task.data.labels.to_vector<std::int32_t>();
    std::vector<std::vector<double>> shares;
    std::vector<double> totals(task.data.classes);
    for (const auto& [id, client] : clients_) {
      std::vector<double>& counts = shares.emplace_back(task.data.classes);
      for (const std::int32_t sample : task.partition.samples_of(id)) {
        ++counts[labels[sample]];
        ++totals[labels[sample]];
      }
      round_.count_upload(task.data.classes);
    }
    for (std::vector<double>& own : shares) {
      std::ranges::transform(own, totals, own.begin(), [&](double count, double total) {
        return total > 0 ? count / total : 1 / static_cast<double>(shares.size());
      });
    }
    return shares;
  }

  Round& round_;
  const Options& options_;
  Layers layers_;
  std::map<Index, Client> clients_;
  Model merged_;         // For its widths and layout: global so far, and original from there on.
  NamedTensors shared_;  // The global layers so far.
};

class FedMa final : public Algorithm {
 public:
  explicit FedMa(const AlgorithmOptions& options)
      : options_{.prior = {.gamma = options.at("fedma-gamma"),
                           .sigma = options.at("fedma-sigma"),
                           .sigma0 = options.at("fedma-sigma0")},
                 .shrink = options.at("fedma-shrink") != 0,
                 .shared_start = options.at("fedma-shared-start") != 0,
                 .retrain_epochs = static_cast<Index>(options.at("fedma-retrain-epochs"))} {}

  void run(Round& round, Model& global) const override {
    global = Pass(round, options_).run(global);
  }

  std::vector<std::string> notices(const Settings& settings, const Task& task) const override {
    std::vector<std::string> notices;
    if (settings.weighting != Weighting::samples) {
      notices.emplace_back("FedMA has its own averages, so weighting is ignored");
    }
    // Averaging units that are still random shrinks them, and a deep network may not recover.
    constexpr Index few_steps = 300;
    const Index size = std::ssize(task.partition.samples) / task.partition.clients();
    const Index steps =
        (settings.batch_size == 0 ? 1 : kernels::ceil_div(size, settings.batch_size)) *
        settings.epochs;
    if (options_.start_apart(settings) && steps < few_steps && !task.architecture.widths.empty()) {
      notices.push_back(fmt::format(
          "FedMA's clients start apart and take only about {} steps before they are matched; if it "
          "stays at chance, raise epochs or use fedma-shared-start",
          steps));
    }
    return notices;
  }

  void check(const Task& task) const override { layers_of(task); }

 private:
  Options options_;
};

}  // namespace

AlgorithmEntry fedma() {
  const UnitPrior usual;
  return {"fedma",
          "FedMA",
          {{"fedma-gamma", "How readily matching founds new units", usual.gamma, 1e-30, 1e9},
           {"fedma-sigma", "Variance of a client's unit around its global unit", usual.sigma, 1e-6,
            1e6},
           {"fedma-sigma0", "Prior variance of a global unit", usual.sigma0, 1e-6, 1e6},
           {"fedma-shrink", "Shrink global units toward the prior, as the authors do", 0, 0, 1,
            Option::Kind::flag},
           {"fedma-shared-start", "Clients start from one model, and not each from its own", 0, 0,
            1, Option::Kind::flag},
           {"fedma-retrain-epochs", "Epochs of each retraining, or 0 for as many as epochs", 0, 0,
            1e6, Option::Kind::integer}},
          [](const AlgorithmOptions& options) { return std::make_unique<FedMa>(options); }};
}

}  // namespace fedengine::federated
