#include <unistd.h>

#include <fstream>

#include <fedengine/engine/files.hpp>
#include <fedengine/federated/central.hpp>
#include <fedengine/federated/checkpoint.hpp>
#include <fedengine/tests/federated/tasks.hpp>
#include <fedengine/tests/support/catch.hpp>
#include <fedengine/tests/support/tensors.hpp>

namespace fedengine::federated::testing {
namespace {

struct ScratchFile {
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("fedengine-checkpoint-" + std::to_string(getpid()));
  ~ScratchFile() { std::filesystem::remove(path); }
};

// All but the times, which no two runs share.
std::string bytes_of(Experiment& experiment) {
  NamedTensors state = experiment.state();
  state.erase("metrics/seconds");
  const ScratchFile file;
  save_checkpoint(file.path, {state});
  return read_file(file.path);
}

// Every round is played by a new experiment, which knows only the file and takes it for its last.
void check_resumes(Settings settings,
                   const std::function<std::unique_ptr<Experiment>(const Settings&)>& make) {
  settings.rounds = 5;
  settings.eval_every = 2;
  const auto whole = make(settings);
  while (!whole->done()) whole->next();
  const std::string wanted = bytes_of(*whole);

  const ScratchFile file;
  for (settings.rounds = 0; settings.rounds <= 5; ++settings.rounds) {
    settings.threads = 1 + static_cast<int>(settings.rounds % 2);
    const auto part = make(settings);
    if (settings.rounds > 0) part->restore(load_checkpoint(file.path).tensors);
    part->next();
    REQUIRE(part->done());
    save_checkpoint(file.path, {part->state()});
    if (settings.rounds == 5) CHECK((bytes_of(*part) == wanted));
  }
}

TEST_CASE("Every algorithm goes on from a checkpoint to the same bytes") {
  const Task task = GENERATE(conv_task(ragged_sizes(), 0.2F), dense_task("dbn:6"));
  for (const AlgorithmEntry& algorithm : algorithms()) {
    CAPTURE(algorithm.name, task.architecture.name);
    Settings settings = quick_settings(algorithm.name);
    settings.clients_per_round = 2;
    settings.stragglers = 0.3;
    settings.lr_decay = 0.9;
    settings.pretrain_epochs = 1;
    check_resumes(settings,
                  [&](const Settings& given) { return std::make_unique<Experiment>(given, task); });
  }
}

TEST_CASE("So do private runs, and central training with its optimiser's state") {
  const Task task = dense_task("tanh-mlp:3");
  check_resumes({.algorithm = "fedadam", .clients_per_round = 2, .dp_clip = 0.1, .dp_noise = 1},
                [&](const Settings& given) { return std::make_unique<Experiment>(given, task); });
  for (const char* optimizer : {"adam", "rmsprop", "nbn"}) {
    CAPTURE(optimizer);
    check_resumes({.optimizer = {optimizer}}, [&](const Settings& given) {
      return central_training(given, task.data, task.architecture);
    });
  }
}

TEST_CASE("A worker that has pretrained takes the same steps as a new one") {
  // At so large a batch, a step that is fused rounds differently from one that is not.
  const Task task = dense_task("dbn:6", {300});
  check_resumes({.batch_size = 0, .lr = 0.5, .pretrain_epochs = 1},
                [&](const Settings& given) { return std::make_unique<Experiment>(given, task); });
}

TEST_CASE("A checkpoint with any byte changed, cut short or added is refused") {
  const ScratchFile file;
  const Tensor turned = fedengine::testing::counting({2, 3}).transpose(0, 1);
  save_checkpoint(file.path,
                  {{{"a", turned}, {"b", Tensor::from<std::int32_t>({7}, {})}}, {{"key", ""}}});
  const TensorFile loaded = load_checkpoint(file.path);
  CHECK(distance(loaded.tensors.at("a"), turned) == 0);
  CHECK(loaded.metadata.at("key").empty());

  const std::string sound = read_file(file.path);
  const auto check_refused = [&](const std::string& bytes) {
    std::ofstream(file.path, std::ios::binary) << bytes;
    CHECK_REFUSED(load_checkpoint(file.path), "damaged");
  };
  Random random(1);
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string changed = sound;
    changed[at] = static_cast<char>(changed[at] ^ (1 + random.below(255)));
    check_refused(changed);
    check_refused(sound.substr(0, at));
  }
  check_refused(sound + "x");
}

TEST_CASE("A state that is another experiment's is refused") {
  Experiment other(quick_settings("fedavg"), dense_task("softmax"));
  other.next();
  CHECK_REFUSED(Experiment(quick_settings("fedavg"), conv_task()).restore(other.state()),
                "does not fit");
}

}  // namespace
}  // namespace fedengine::federated::testing
