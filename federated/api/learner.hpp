#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fedengine/datasets/arrays.hpp>
#include <fedengine/engine/layout.hpp>
#include <fedengine/federated/api/layer_file.hpp>
#include <fedengine/federated/metrics.hpp>
#include <fedengine/nn/models.hpp>
#include <fedengine/optim/recipe.hpp>

namespace fedengine::federated {

using ModelMaker = decltype(&make_model);

/// The model that `name` stands for (see make_model), sized for this data.
nn::Architecture architecture_for(const std::string& name, const datasets::Dataset& data,
                                  nn::ModelOptions options = {}, ModelMaker make = make_model);

struct LearnerSpec {
  std::string model;   ///< As --model takes it: "cnn", "mlp:200:200", or a TOML file of layers.
  Shape sample_shape;  ///< PyTorch's, such as {1, 28, 28}.
  Index classes = 0;
  DType inputs = DType::float32;  ///< Or uint8.
  /// By default bytes become -1 to 1, and floats stay as they are.
  std::optional<datasets::Scaling> scaling;
  std::uint64_t seed = 0;    ///< The initial weights are those of a run with this seed.
  nn::ModelOptions options;  ///< With a `vocabulary`, the samples are texts.
};

/// Where a Learner works. None of it changes the algorithm.
struct Machine {
  Device device;
  int threads = 0;  ///< 0 for every core.
  /// If set, train() and evaluate() call it before each batch. It may throw to abandon them.
  std::function<void()> before_batch;
};

/// One call's training. The names and the defaults are those of Settings.
struct Training {
  Index epochs = 1;
  Index steps = 0;        ///< If positive, in place of the epochs.
  Index batch_size = 10;  ///< 0 for all of the samples.
  bool shuffle = true;
  bool augment = false;
  optim::Recipe optimizer;
  std::optional<double> lr;  ///< By default, the optimiser's usual rate.
  double proximal = 0;       ///< FedProx's mu: a pull towards the weights that the call starts at.
  /// The optimiser carries on from the last call, as between epochs of central training, if that
  /// asked for this too. Otherwise it starts afresh, as a client's does in each round.
  bool keep_optimizer = false;

  /// With the seed, these address the shuffling and the dropout: they are this client's in this
  /// round of a simulation. Round 0 stands for the one after the last call's.
  Index round = 0;
  Index client = 0;
};

struct Trained {
  double loss = 0;    ///< The mean, as the batches were trained on.
  Index samples = 0;  ///< Counting each epoch.
};

struct Evaluation {
  double loss = 0;
  std::optional<double> accuracy;  ///< From 0 to 1, if the model classifies.
};

/// A checked copy of a caller's arrays on a Learner's device, to be used again and again. Copies of
/// it share their memory.
class Samples {
 public:
  Index size() const { return data_.size(); }

 private:
  friend class Learner;
  Samples(datasets::Dataset data, bool labelled) : data_(std::move(data)), labelled_(labelled) {}

  datasets::Dataset data_;
  bool labelled_;
};

/// One model in a caller's hands, as a client on a device has. It trains in the simulator's loop:
///
///     Learner learner({.model = "cnn", .sample_shape = {1, 28, 28}, .classes = 10});
///     const Samples own = learner.samples({images, {count, 1, 28, 28}}, labels);
///     learner.set_weights(from_server);
///     learner.train(own, {.epochs = 2, .lr = 0.05});
///     send(learner.weights());
///
/// Bad arguments throw InputError, and then nothing has changed. Any one thread may use it at a
/// time.
class Learner {
 public:
  explicit Learner(const LearnerSpec& spec, const Machine& machine = {});
  /// An architecture of the caller's own, in the place of `spec.model`.
  Learner(nn::Architecture architecture, const LearnerSpec& spec, const Machine& machine = {});
  /// From a run's model.safetensors, or from save(). The seed is for training.
  static Learner load(const std::filesystem::path& path, const Machine& machine = {},
                      std::uint64_t seed = 0);
  Learner(Learner&& other) noexcept;
  Learner& operator=(Learner&& other) noexcept;
  ~Learner();

  /// What it was made from or loaded as, with the scaling filled in.
  const LearnerSpec& spec() const;
  /// By class, if the data that it was trained on named them.
  const std::vector<std::string>& class_names() const;
  /// The names and shapes of its tensors, in the model's order.
  const Layout& layout() const;

  /// See datasets::from_arrays_like(). Without labels they serve only to predict.
  Samples samples(const datasets::Array& inputs, const datasets::Array& labels = {}) const;

  /// Throws Diverged, with the weights as they were, if the loss or a weight is no longer finite.
  Trained train(const Samples& samples, const Training& training = {});
  Evaluation evaluate(const Samples& samples);
  /// [samples, classes] on the host: the logits, or a regression's one scaled answer.
  Tensor logits(const Samples& samples);
  /// Each sample's class.
  std::vector<std::int32_t> predict(const Samples& samples);

  /// Row-major copies on the host, under PyTorch's names.
  NamedTensors weights() const;
  Tensor weight(std::string_view name) const;
  /// Needs every tensor, finite and in its shape. PyTorch's num_batches_tracked are ignored.
  void set_weights(const NamedTensors& weights);
  void set_weight(std::string_view name, const Tensor& values);

  /// For load(), --init and PyTorch.
  void save(const std::filesystem::path& path) const;

 private:
  struct State;
  explicit Learner(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace fedengine::federated
