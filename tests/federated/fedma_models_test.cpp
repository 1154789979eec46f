// FedMA on every kind of permutation group: the built-in models, and a small residual network.

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/ops.hpp>
#include <fedengine/federated/matching/layers.hpp>
#include <fedengine/federated/matching/merge.hpp>
#include <fedengine/nn/residual.hpp>
#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>

namespace fedengine::federated::testing {
namespace {

using Group = nn::PermutationGroup;
using Kind = Group::Kind;

// A stem and a block of 6 channels, then a block of 8 with a projection shortcut.
class SmallResNet final : public nn::Network {
 public:
  explicit SmallResNet(Index norm_groups) : norm_groups_(norm_groups) {
    body_.add("conv1", nn::resnet_conv(2, 6, 3));
    body_.add("bn1", nn::Norm(6, norm_groups));
    body_.add("a", nn::ResidualBlock(6, 6, {1, norm_groups}));
    body_.add("b", nn::ResidualBlock(6, 8, {2, norm_groups}));
  }

  Tensor features(const Tensor& x) override { return global_avg_pool2d(body_(x)); }
  Tensor head(const Tensor& features) override { return fc_(features); }
  bool is_static() const override { return true; }

  std::vector<Group> permutation_groups() const override {
    return {group(0, {{"conv1", "bn1"}, {"a.conv2", "a.bn2"}},
                  {"a.conv1", "b.conv1", "b.downsample.0"}),
            group(0, {{"a.conv1", "a.bn1"}}, {"a.conv2"}),
            group(1, {{"b.conv2", "b.bn2"}, {"b.downsample.0", "b.downsample.1"}}, {"fc"}),
            group(1, {{"b.conv1", "b.bn1"}}, {"b.conv2"})};
  }

 private:
  Group group(Index stage, const std::map<std::string, std::string>& convs_and_norms,
              const std::vector<std::string>& readers) const {
    Group made{.units = stage == 0 ? 6 : 8,
               .kind = Kind::fixed,
               .parts = std::max<Index>(norm_groups_, 1),
               .stage = stage};
    for (const auto& [conv, norm] : convs_and_norms) {
      made.producers.insert(made.producers.end(),
                            {{conv + ".weight"}, {norm + ".weight"}, {norm + ".bias"}});
      if (norm_groups_ > 0) continue;
      made.followers.insert(made.followers.end(),
                            {{norm + ".running_mean"}, {norm + ".running_var"}});
    }
    for (const std::string& reader : readers) made.consumers.push_back({reader + ".weight", 1});
    return made;
  }

  Index norm_groups_;
  nn::Sequential& body_ = add_module("", nn::Sequential());
  nn::Linear& fc_ = add_module("fc", nn::Linear(8, 4));
};

Task residual_task(Index norm_groups, const std::vector<Index>& sizes = {9, 14, 6}) {
  const auto make = [=](const nn::Widths&) { return std::make_unique<SmallResNet>(norm_groups); };
  return make_task({"small", {6, 6, 8, 8}, make}, {2, 6, 6}, 4, sizes);
}

// Random texts of 5 tokens, which are words or, for `next_token`, characters.
Task text_task(const std::string& model, bool next_token, Index projection = 0) {
  constexpr Index tokens = 9;
  const nn::ModelOptions options{projection, tokens, next_token};
  Task task = make_task(nn::make_architecture(model, {5}, tokens, options), {5}, tokens, {4, 7, 3});
  Random random(1);
  std::generate_n(task.data.inputs.data(), task.data.inputs.numel(),
                  [&] { return static_cast<float>(1 + random.below(tokens - 1)); });
  return task;
}

// A built-in model on images, or else on both kinds of text.
std::vector<Task> tasks_for(const std::string& model, Index projection = 0) {
  const Shape shape{1, 18, 18};
  try {
    const Task task =
        make_task(nn::make_architecture(model, shape, 4, {projection}), shape, 4, {4, 7, 3}, 3);
    task.data.inputs.copy_from(sigmoid(task.data.inputs));
    return {task};
  } catch (const InputError& error) {
    REQUIRE_THAT(error.what(), ContainsSubstring("reads text"));
    return {text_task(model, false, projection), text_task(model, true, projection)};
  }
}

// Those small enough for whole passes, and the small residual networks in place of the large.
std::vector<Task> small_tasks() {
  std::vector<Task> tasks{residual_task(0), residual_task(2)};
  for (const std::string& model : nn::model_names()) {
    if (!model.starts_with("resnet")) std::ranges::move(tasks_for(model), back_inserter(tasks));
  }
  return tasks;
}

Settings fedma_settings(double gamma, double lr) {
  Settings settings = quick_settings("fedma");
  settings.algorithm_options = {{"fedma-gamma", gamma}};
  settings.rounds = 2;
  settings.lr = lr;
  settings.pretrain_epochs = 0;
  return settings;
}

// Biases, scales and statistics often start out all alike, and their order would then not show.
NamedTensors varied_weights(nn::Network& model) {
  Random random(3);
  NamedTensors weights;
  for (const auto& [name, tensor] : model.parameters().state()) {
    weights[name] = tensor.rank() > 1
                        ? tensor.clone()
                        : tensor + Tensor::uniform(tensor.shape(), -0.1F, 0.1F, random);
  }
  return weights;
}

Tensor inputs_of(const Task& task, std::span<const std::int32_t> samples) {
  return task.data.gather(
      Tensor::from(std::vector(samples.begin(), samples.end()), {std::ssize(samples)}));
}

Tensor outputs(nn::Network& model, const NamedTensors& weights, const Task& task) {
  const NoGrad no_grad;
  model.parameters().load(weights);
  return model.forward(inputs_of(task, task.partition.test));
}

double relative_distance(const Tensor& got, const Tensor& wanted) {
  return distance(got, wanted) / distance(wanted, 0 * wanted);
}

// Places among `width` for the group's units, each within its part.
UnitMap allowed_map(const Group& group, Index width, Random& random) {
  UnitMap map = identity_map(width);
  const Index run = width / group.parts;
  for (Index first = 0; first < width; first += run)
    random.shuffle(std::span(map).subspan(first, run));
  map.resize(group.units);
  return map;
}

NamedTensors only(const NamedTensors& tensors, const std::vector<std::string>& names) {
  NamedTensors part;
  for (const std::string& name : names) part[name] = tensors.at(name);
  return part;
}

void check_permutations(const Task& task) {
  const Layers layers = layers_of(task);
  const auto model = build(task.architecture, task.architecture.widths);
  model->eval();
  const NamedTensors weights = varied_weights(*model);
  const Tensor wanted = outputs(*model, weights, task);
  Random random(7);
  for (const Stage& stage : layers.stages) {
    CAPTURE(task.architecture.name, stage.tensors);
    NamedTensors permuted = weights;
    std::vector<Group> groups;
    UnitMaps moves;
    for (const Index index : stage.groups) {
      const Group& group = groups.emplace_back(layers.groups[index]);
      scatter_units(permuted, group, moves.emplace_back(allowed_map(group, group.units, random)),
                    group.units);
      CHECK(relative_distance(outputs(*model, permuted, task), wanted) < 1e-5);
    }
    if (stage.kind == Kind::words) groups.front().kind = Kind::embedding;
    const Merged merged = merge_stage({only(weights, stage.tensors), only(permuted, stage.tensors)},
                                      groups, equal_shares(2), {.gamma = 1e-30}, random);
    for (std::size_t i = 0; i < groups.size(); ++i) {
      UnitMap recovered;
      for (const std::int32_t place : moves[i]) recovered.push_back(merged.maps[1][i][place]);
      CHECK(recovered == merged.maps[0][i]);
    }
  }
}

TEST_CASE("Permuting any group of any model leaves its outputs alone, and matching recovers it") {
  for (const std::string& model : nn::model_names()) {
    for (const Task& task : tasks_for(model)) check_permutations(task);
  }
  for (const char* model : {"lenet", "lstm:4:6"}) {
    for (const Task& task : tasks_for(model, /*projection=*/5)) check_permutations(task);
  }
}

TEST_CASE("Scattering a group among empty units leaves a model's outputs alone") {
  for (const Task& task : small_tasks()) {
    nn::Widths widths = task.architecture.widths;
    auto model = build(task.architecture, widths);
    model->eval();
    NamedTensors weights = varied_weights(*model);
    const Tensor wanted = outputs(*model, weights, task);
    Random random(8);
    for (std::size_t index = 0; index < widths.size(); ++index) {
      CAPTURE(task.architecture.name, index);
      const Group group = model->permutation_groups()[index];
      if (group.kind == Kind::fixed) continue;
      widths[index] += 3;
      scatter_units(weights, group, allowed_map(group, widths[index], random), widths[index]);
      model = build(task.architecture, widths);
      model->eval();
      CHECK(relative_distance(outputs(*model, weights, task), wanted) < 1e-5);
    }
  }
}

TEST_CASE("FedMA merges permuted copies of one network back into that network") {
  for (const Task& task : small_tasks()) {
    CAPTURE(task.architecture.name);
    const auto model = build(task.architecture, task.architecture.widths);
    const NamedTensors weights = varied_weights(*model);
    // What each client draws as its own start is this network in an order of its own.
    Task copies = task;
    copies.architecture.build = [&](const nn::Widths& widths) {
      auto copy = task.architecture.build(widths);
      NamedTensors permuted = weights;
      for (const Group& group : copy->permutation_groups()) {
        if (group.kind == Kind::words) continue;
        scatter_units(permuted, group, allowed_map(group, group.units, default_random()),
                      group.units);
      }
      copy->parameters().load(permuted);
      return copy;
    };
    const Outcome outcome = run_all(fedma_settings(1e-30, 0), copies);
    REQUIRE(outcome.widths == task.architecture.widths);
    // Statistics have been measured since, so a model that has them is left to use its batch's.
    model->train(!layers_of(task).statistics.empty());
    CHECK(relative_distance(outputs(*model, outcome.weights, task),
                            outputs(*model, weights, task)) < 1e-4);
  }
}

TEST_CASE("FedMA's clients cut their own units out of concatenated layers") {
  const Task task = dense_task("bmlp:3:4:2", {4, 4, 4});
  Settings settings = fedma_settings(1e9, 0);
  settings.initial_weights = varied_weights(*build(task.architecture, {3, 4, 2}));
  Experiment experiment(settings, task);
  experiment.next();
  const auto sorted_features = [&] {
    experiment.next();
    REQUIRE(experiment.model().widths == nn::Widths{9, 12, 6});
    const auto model = build(task.architecture, experiment.model().widths);
    model->parameters().load(experiment.weights());
    std::vector<float> all = model->features(inputs_of(task, task.partition.test)).to_vector();
    std::ranges::sort(all);
    return Tensor::from(all, {std::ssize(all)});
  };
  // Nothing merges and nothing is learned, so the second pass only rebuilds the first's units.
  const Tensor first = sorted_features();
  CHECK(distance(sorted_features(), first) < 1e-5);
}

TEST_CASE("FedMA gives the same bytes on one thread and on three, and nearly so in a cohort") {
  for (const Task& task : {residual_task(0), residual_task(2), text_task("lstm:4:6:5", true),
                           text_task("rnn:4:6:5", false), dense_task("bmlp:3:4")}) {
    CAPTURE(task.architecture.name);
    Settings settings = fedma_settings(0, 0.05);
    const Outcome alone = run_all(settings, task);
    settings.threads = 3;
    CHECK(distance(run_all(settings, task).weights, alone.weights) == 0);
    CHECK(alone.metrics[2].train_loss.value() < alone.metrics[1].train_loss.value());
    settings.cohort_width = 3;
    CHECK(distance(run_all(settings, task).weights, alone.weights) < 1e-4);
  }
}

TEST_CASE("A recurrent unit's inputs are averaged over its members, and its state's over all") {
  // Two gates. Both clients hold the unit whose inputs are near (9, 0), and each has one other.
  const auto client = [](const std::vector<float>& ih, const std::vector<float>& b_ih,
                         const std::vector<float>& hh, const std::vector<float>& b_hh) {
    return NamedTensors{{"ih", Tensor::from(ih, {4, 1})},
                        {"b_ih", Tensor::from(b_ih, {4})},
                        {"hh", Tensor::from(hh, {4, 2})},
                        {"b_hh", Tensor::from(b_hh, {4})}};
  };
  const Group group{.units = 2,
                    .producers = {{"ih", 0, 1, 2}, {"b_ih", 0, 1, 2}},
                    .followers = {{"hh", 0, 1, 2}, {"hh", 1}, {"b_hh", 0, 1, 2}},
                    .kind = Kind::recurrent};
  const Merged merged =
      merge_stage({client({8, 0, 0, 9}, {1, 2, 3, 4}, {2, 4, 6, 8, 10, 12, 14, 16}, {2, 4, 6, 8}),
                   client({0, 10, -9, 0}, {0, 3, 0, 1}, {20, 40, 60, 80, 100, 120, 140, 160},
                          {20, 40, 60, 80})},
                  {&group, 1}, shares_of(std::vector{9.0, 1.0}), {.shrink = true}, Random());
  REQUIRE(merged.widths == nn::Widths{3});

  // In the order: the shared unit, the first client's other, the second's.
  const UnitMap order{merged.maps[0][0][0], merged.maps[0][0][1], merged.maps[1][0][0]};
  REQUIRE(merged.maps[1][0][1] == order[0]);
  NamedTensors got = merged.tensors;
  gather_units(got, group, order, 3);
  CHECK(got.at("ih").to_vector() == std::vector<float>{9, 0, 0, 0, 9, -9});
  CHECK(got.at("b_ih").to_vector() == std::vector<float>{2, 2, 0, 2, 4, 0});
  CHECK(got.at("hh").to_vector() ==
        std::vector<float>{41, 2, 30, 3, 4, 0, 20, 0, 10, 85, 6, 70, 7, 8, 0, 60, 0, 50});
  CHECK(got.at("b_hh").to_vector() == std::vector<float>{21, 2, 10, 43, 4, 30});
}

TEST_CASE("The default gamma depends on the kind of layer") {
  const auto width = [](Kind kind, double gamma) {
    const Group group{.units = 1, .producers = {{"w"}}, .kind = kind};
    const NamedTensors client{{"w", Tensor::full({1, 1}, 1)}};
    return merge_stage({client, client}, {&group, 1}, equal_shares(2), {gamma}, Random()).widths[0];
  };
  CHECK(width(Kind::layer, 0) == 2);
  CHECK(width(Kind::layer, 0.001) == 1);
  for (const Kind kind : {Kind::recurrent, Kind::embedding}) {
    CHECK(width(kind, 0) == 1);
    CHECK(width(kind, 7) == 2);
  }
}

// One pass of whole-batch steps from shared weights, so short that every unit is its own match.
// A stage is given by how its tensors' names start.
NamedTensors pass_by_hand(const Task& task, Settings settings,
                          const std::vector<std::vector<std::string>>& stages,
                          const std::vector<float>& shares) {
  settings.algorithm = "fedavg";
  std::vector<NamedTensors> clients(shares.size(), settings.initial_weights);
  NamedTensors merged;
  for (const std::vector<std::string>& stage : stages) {
    NamedTensors means;
    for (Index k = 0; k < std::ssize(clients); ++k) {
      Task own = task;
      own.partition = {.test = task.partition.test};
      own.partition.add_client(task.partition.samples_of(k));
      for (const auto& [name, tensor] : merged) clients[k][name] = tensor;
      settings.initial_weights = clients[k];
      clients[k] = run_all(settings, own).weights;
      for (const auto& [name, tensor] : clients[k]) {
        for (const std::string& prefix : stage) {
          if (!name.starts_with(prefix)) continue;
          means[name] = k == 0 ? shares[k] * tensor : means[name] + shares[k] * tensor;
        }
      }
    }
    merged.merge(means);
  }
  return merged;
}

TEST_CASE("FedMA keeps an autoencoder's widths, and averages its tensors by the clients' sizes") {
  const Task task = dense_task("autoencoder:6:3", {2, 5, 3});
  Settings settings = fedma_settings(1e9, 0.2);
  settings.rounds = 1;
  settings.batch_size = 0;
  settings.initial_weights = varied_weights(*build(task.architecture, {6, 3}));
  const NamedTensors wanted = pass_by_hand(task, settings,
                                           {{"layer1.weight", "layer1.bias"},
                                            {"layer2.weight", "layer2.bias"},
                                            {"layer1.visible_bias", "layer2.visible_bias"}},
                                           {0.2F, 0.5F, 0.3F});
  CHECK(distance(run_all(settings, task).weights, wanted) < 1e-5);
}

TEST_CASE("A belief network's clients start from the pretrained model") {
  const Task task = dense_task("dbn:6:5");
  Settings settings = fedma_settings(1e-30, 0);
  settings.pretrain_epochs = 2;
  Experiment experiment(settings, task);
  experiment.next();
  const auto model = build(task.architecture, {6, 5});
  const Tensor pretrained = outputs(*model, experiment.weights(), task);
  experiment.next();
  CHECK(distance(outputs(*model, experiment.weights(), task), pretrained) < 1e-6);
  CHECK(experiment.notices().empty());
}

TEST_CASE("FedMA's clients share a word embedding, and count equally in it and in the decoder") {
  // The clients' sizes and classes differ. Each takes one step on all its samples at each training.
  const Task task = text_task("lstm:4:6", false);
  Settings settings = fedma_settings(0, 0.5);
  settings.rounds = 1;
  settings.batch_size = 0;
  settings.initial_weights = varied_weights(*build(task.architecture, {4, 6}));
  settings.initial_weights.at("embedding.weight").select(0, 0).fill(0.3F);

  const NamedTensors wanted =
      pass_by_hand(task, settings, {{"embedding"}, {"lstm"}, {"fc"}}, std::vector(3, 1.0F / 3));
  const NamedTensors merged = run_all(settings, task).weights;
  const auto model = build(task.architecture, {4, 6});
  CHECK(distance(outputs(*model, merged, task), outputs(*model, wanted, task)) < 1e-5);
  CHECK(merged.at("embedding.weight").select(0, 0).to_vector() == std::vector(4, 0.3F));

  // Starting apart, they are sent the embedding; later its mean, and the next layer with its map.
  settings.initial_weights = {};
  const RoundMetrics metrics = run_all(settings, task).metrics[1];
  const Index layer = 4 * 6 * (4 + 6 + 2);
  CHECK(metrics.bytes_up == 3 * 4 * (9 * 4 + layer + 9 * 7));
  CHECK(metrics.bytes_down == 3 * 4 * (2 * 9 * 4 + layer + 6));
}

double inner_product(const NamedTensors& a, const NamedTensors& b) {
  double total = 0;
  for (const auto& [name, tensor] : a) total += sum(tensor * b.at(name)).item();
  return total;
}

TEST_CASE("Weight matching never lowers the inner product, keeps to parts, and ends on a peak") {
  const Task task = residual_task(GENERATE(0, 2));
  const std::vector<Group> groups = layers_of(task).groups;
  const auto drawn = [&](std::uint64_t seed) {
    const Model model = initial_model(task.architecture, task.architecture.widths, Random(seed));
    return model.layout.unpack(model.weights);
  };
  for (std::uint64_t trial = 0; trial < 6; ++trial) {
    const NamedTensors reference = drawn(trial);
    NamedTensors model = drawn(100 + trial);
    // The second time, it starts from a peak that the first guess may be worse than.
    for (const double least_gain : {0.1, -1e-4}) {
      NamedTensors replayed = model;
      const UnitMaps maps = align(model, reference, groups, Random(trial));
      CHECK(inner_product(model, reference) > inner_product(replayed, reference) + least_gain);
      for (std::size_t i = 0; i < groups.size(); ++i) {
        const Index run = groups[i].units / groups[i].parts;
        for (Index u = 0; u < groups[i].units; ++u) CHECK(maps[i][u] / run == u / run);
        scatter_units(replayed, groups[i], maps[i], groups[i].units);
      }
      CHECK(distance(replayed, model) == 0);
    }
    const double peak = inner_product(model, reference);
    for (const Group& group : groups) {
      for (Index u = 1; u < group.units / group.parts; ++u) {
        UnitMap swap = identity_map(group.units);
        std::swap(swap[0], swap[u]);
        NamedTensors swapped = model;
        scatter_units(swapped, group, swap, group.units);
        CHECK(inner_product(swapped, reference) < peak + 1e-4);
      }
    }
  }
}

TEST_CASE("A fixed stage is the mean, by size, of the clients' tensors as their maps order them") {
  const Task task = residual_task(2);
  const Layers layers = layers_of(task);
  const std::span groups = std::span(layers.groups).first(2);
  std::vector<NamedTensors> sent;
  for (std::uint64_t k = 0; k < 4; ++k) {
    const Model model = initial_model(task.architecture, task.architecture.widths, Random(k));
    sent.push_back(only(model.layout.unpack(model.weights), layers.stages[0].tensors));
  }
  const Merged merged =
      merge_stage(sent, groups, shares_of(std::vector{1.0, 2.0, 3.0, 4.0}), {}, Random());
  for (std::size_t k = 0; k < 4; ++k) {
    for (std::size_t i = 0; i < 2; ++i) scatter_units(sent[k], groups[i], merged.maps[k][i], 6);
  }
  for (const auto& [name, mean] : merged.tensors) {
    CHECK(distance(mean, 0.1F * sent[0][name] + 0.2F * sent[1][name] + 0.3F * sent[2][name] +
                             0.4F * sent[3][name]) < 1e-6);
  }
}

TEST_CASE("FedMA's statistics are the clients' measurements of the final model, sent once") {
  const Task task = residual_task(0);
  Settings settings = fedma_settings(0, 0.05);
  settings.batch_size = 0;
  const Outcome outcome = run_all(settings, task);

  const Layers layers = layers_of(task);
  const auto model = build(task.architecture, task.architecture.widths);
  model->parameters().load(outcome.weights);
  NamedTensors wanted;
  for (Index k = 0; k < 3; ++k) {
    const Tensor x = inputs_of(task, task.partition.samples_of(k));
    for (int step = 0; step < 80; ++step) model->forward(x);
    for (const auto& [name, own] : only(model->parameters().state(), layers.statistics)) {
      const Tensor share = own * (static_cast<float>(x.size(0)) / (9 + 14 + 6));
      wanted[name] = k == 0 ? share : wanted[name] + share;
    }
  }
  REQUIRE(wanted.size() == 12);
  // What 30 steps leave of where a running statistic started.
  CHECK(distance(wanted, only(outcome.weights, layers.statistics)) < std::pow(0.9, 30));

  const Index statistics = 2 * 3 * (6 + 8);
  const Index maps = 2 * (6 + 8);
  const Index class_counts = 4;
  const Index learned = layers.numbers - statistics;
  CHECK(outcome.metrics[1].bytes_up == 3 * 4 * (layers.numbers + class_counts));
  CHECK(outcome.metrics[1].bytes_down == 3 * 4 * (learned + maps));
  CHECK(outcome.metrics[2].bytes_down == 3 * 4 * (layers.numbers + learned + maps));
}

TEST_CASE("FedMA merges residual networks that started apart") {
  Settings settings = fedma_settings(0, 0.1);
  settings.rounds = 1;
  settings.epochs = 5;
  settings.batch_size = 10;
  const Task task = residual_task(GENERATE(0, 2), {60, 60, 60});
  CHECK(run_all(settings, task).metrics[1].test_accuracy.value() > 0.8);
}

}  // namespace
}  // namespace fedengine::federated::testing
