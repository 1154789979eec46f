// federated::Learner, with its settings read by the command's table of options.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/api/learner.hpp>
#include <fedengine/tools/cli/plan.hpp>
#include <fedengine/tools/python/binding.hpp>

namespace fedengine::python {
namespace {

using namespace nb::literals;
using federated::Learner;
using Names = std::vector<std::string>;
using Labels = std::optional<Numbers>;

const Names machine_options{"seed", "device", "precision", "conv", "threads"};
const Names model_options{"model",    "projection",      "corruption",
                          "sparsity", "sparsity-weight", "gibbs-steps"};
const Names training_options{
    "epochs", "steps",         "batch-size",        "no-shuffle",   "augment", "optimizer",
    "lr",     "momentum",      "nesterov",          "weight-decay", "clip",    "beta1",
    "beta2",  "rmsprop-alpha", "optimizer-epsilon", "fedprox-mu"};

cli::Config config_of(const nb::dict& options, const char* taker, Names allowed,
                      const Names& more = {}) {
  allowed.insert(allowed.end(), more.begin(), more.end());
  for (const auto [key, value] : options) {
    const auto name = nb::cast<std::string>(key);
    if (std::ranges::count(allowed, name) > 0) continue;
    throw InputError(
        fmt::format("{} has no option '{}'; it takes {}", taker, name, fmt::join(allowed, ", ")));
  }
  return cli::plan_run(request_of(options, false)).runs.front();
}

class Model {
 public:
  Model(const cli::Config& config,
        const std::function<Learner(const federated::Machine& machine)>& make) {
    const nb::gil_scoped_release released;
    device_ = choose_device(config.device, config.cuda).device;
    const auto turn = take_turn();
    learner_.emplace(make({.device = device_,
                           .threads = config.settings.threads,
                           .before_batch = [this] { answer_signals(); }}));
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() {
    if (!device_.is_host()) use([this](Learner& /*learner*/) { learner_.reset(); });
  }

  /// Does `work` without the GIL, and alone.
  template <class Work>
  std::invoke_result_t<Work, Learner&> use(const Work& work) {
    const nb::gil_scoped_release released;
    const auto turn = take_turn();
    return work(*learner_);
  }

  /// For what never changes.
  const Learner& learner() const { return *learner_; }
  Device device() const { return device_; }

 private:
  // Seldom, since taking the GIL can mean a wait.
  void answer_signals() {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_answer_) return;
    next_answer_ = now + std::chrono::milliseconds(100);
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

  std::unique_lock<std::mutex> take_turn() {
    return std::unique_lock(device_.is_host() ? mutex_ : gpu_mutex());
  }

  Device device_;
  std::chrono::steady_clock::time_point next_answer_;
  std::mutex mutex_;
  std::optional<Learner> learner_;
};

Model* build(const nb::dict& options, const std::vector<Index>& sample_shape, Index classes,
             bool bytes, std::optional<std::pair<float, float>> scaling, Index vocabulary,
             bool next_token) {
  const cli::Config config = config_of(options, "Model", model_options, machine_options);
  federated::LearnerSpec spec{.model = config.model,
                              .sample_shape = Shape(sample_shape),
                              .classes = classes,
                              .inputs = bytes ? DType::uint8 : DType::float32,
                              .seed = config.settings.seed,
                              .options = config.model_options};
  if (scaling) spec.scaling = datasets::Scaling{scaling->first, scaling->second};
  spec.options.vocabulary = vocabulary;
  spec.options.next_token = next_token;
  return new Model(config, [&](const auto& machine) { return Learner(spec, machine); });
}

Model* load(const std::filesystem::path& path, const nb::dict& options) {
  const cli::Config config = config_of(options, "Model.load", machine_options);
  return new Model(config, [&](const auto& machine) {
    return Learner::load(path, machine, config.settings.seed);
  });
}

nb::dict describe(const Model& model) {
  const federated::LearnerSpec& spec = model.learner().spec();
  nb::dict facts;
  facts["name"] = to_text(spec.model);
  facts["sample_shape"] = std::vector(spec.sample_shape.begin(), spec.sample_shape.end());
  facts["classes"] = spec.classes;
  facts["class_names"] = model.learner().class_names();
  facts["dtype"] = name_of(spec.inputs);
  facts["device"] = model.device().description();
  return facts;
}

// The loss, the samples, and a sentence for each option that was ignored.
nb::tuple train(Model& model, const Numbers& inputs, const Labels& labels, const nb::dict& options,
                bool keep_optimizer, Index round, Index client) {
  const federated::Settings settings = config_of(options, "train", training_options).settings;
  const auto mu = settings.algorithm_options.find("fedprox-mu");
  const federated::Training training{
      .epochs = settings.epochs,
      .steps = settings.steps,
      .batch_size = settings.batch_size,
      .shuffle = settings.shuffle,
      .augment = settings.augment,
      .optimizer = settings.optimizer,
      .lr = settings.lr,
      .proximal = mu != settings.algorithm_options.end() ? mu->second : 0,
      .keep_optimizer = keep_optimizer,
      .round = round,
      .client = client};
  const federated::Trained trained = model.use([&](Learner& learner) {
    return learner.train(learner.samples(view_of(inputs), view_of(labels)), training);
  });
  return nb::make_tuple(trained.loss, trained.samples, federated::unread_settings(settings));
}

nb::tuple evaluate(Model& model, const Numbers& inputs, const Labels& labels) {
  const federated::Evaluation evaluation = model.use([&](Learner& learner) {
    return learner.evaluate(learner.samples(view_of(inputs), view_of(labels)));
  });
  return nb::make_tuple(evaluation.loss, evaluation.accuracy);
}

nb::object logits(Model& model, const Numbers& inputs) {
  return to_numpy(model.use(
      [&](Learner& learner) { return learner.logits(learner.samples(view_of(inputs))); }));
}

nb::object predict(Model& model, const Numbers& inputs) {
  const std::vector<std::int32_t> classes = model.use(
      [&](Learner& learner) { return learner.predict(learner.samples(view_of(inputs))); });
  return to_numpy(Tensor::from(classes, {std::ssize(classes)}));
}

nb::dict weights(Model& model) {
  return to_dict(model.use([](Learner& learner) { return learner.weights(); }),
                 model.learner().layout());
}

void set_weights(Model& model, const Weights& given) {
  model.use([&](Learner& learner) { learner.set_weights(tensors_of(given)); });
}

void save(Model& model, const std::filesystem::path& path) {
  model.use([&](Learner& learner) { learner.save(path); });
}

}  // namespace

void bind_model(nb::module_& core) {
  nb::class_<Model>(core, "Model")
      .def_static("build", build, "options"_a, "sample_shape"_a, "classes"_a, "bytes"_a,
                  "scaling"_a.none(), "vocabulary"_a, "next_token"_a)
      .def_static("load", load)
      .def("describe", describe)
      .def("train", train, "inputs"_a, "labels"_a.none(), "options"_a, "keep_optimizer"_a,
           "round"_a, "client"_a)
      .def("evaluate", evaluate, "inputs"_a, "labels"_a.none())
      .def("logits", logits)
      .def("predict", predict)
      .def("weights", weights)
      .def("set_weights", set_weights)
      .def("save", save);
}

}  // namespace fedengine::python
