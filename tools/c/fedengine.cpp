// The C interface: federated::Learner behind handles, with exceptions turned into statuses.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <new>

#include <fedengine/tools/c/fedengine.h>
#include <fedengine/engine/error.hpp>
#include <fedengine/federated/api/learner.hpp>

using namespace fedengine;
using federated::Learner;

static_assert(FEDENGINE_MAX_AXES == kernels::max_rank);

struct fedengine_model {  // NOLINT(readability-identifier-naming): C's
  explicit fedengine_model(Learner made) : learner(std::move(made)) {
    for (const Slot& slot : learner.layout().slots()) {
      const auto size = static_cast<std::size_t>(slot.shape.numel());
      tensors.push_back({slot.name.c_str(), {}, weight_count, size});
      std::ranges::copy(slot.shape, tensors.back().shape);
      weight_count += size;
    }
  }

  Learner learner;
  std::vector<fedengine_tensor> tensors;
  std::size_t weight_count = 0;
};

struct fedengine_samples {  // NOLINT(readability-identifier-naming): C's
  federated::Samples samples;
};

namespace {

// Of a fixed size, so that reporting a failure cannot fail.
thread_local std::array<char, 1024> last_error{};

template <class Work>
fedengine_status guarded(const Work& work) noexcept {
  const auto failed = [](fedengine_status status, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s", message);
    return status;
  };
  try {
    work();
    return FEDENGINE_OK;
  } catch (const InputError& error) {
    return failed(FEDENGINE_BAD_INPUT, error.what());
  } catch (const federated::Diverged& error) {
    return failed(FEDENGINE_DIVERGED, error.what());
  } catch (const std::bad_alloc&) {
    return failed(FEDENGINE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failed(FEDENGINE_FAILED, error.what());
  } catch (...) {
    return failed(FEDENGINE_FAILED, "an unknown failure");
  }
}

template <class Type>
Type* given(const char* name, Type* pointer) {
  if (pointer == nullptr) throw InputError(fmt::format("{} is NULL", name));
  return pointer;
}

template <class Type>
std::span<Type> buffer(const char* name, Type* values, std::size_t size, std::size_t wanted) {
  if (size != wanted)
    throw InputError(fmt::format("{} has {} elements; wanted {}", name, size, wanted));
  return {given(name, values), size};
}

federated::Machine machine_of(const fedengine_machine* machine) {
  if (machine == nullptr) return {};
  return {choose_device(machine->device != nullptr ? machine->device : "cpu").device,
          machine->threads};
}

federated::LearnerSpec spec_of(const fedengine_spec& spec) {
  std::span<const Index> sizes(spec.sample_shape);
  while (sizes.size() > 1 && sizes.back() == 0) sizes = sizes.first(sizes.size() - 1);
  if (spec.scale == 0 && spec.shift != 0) throw InputError("a shift needs a scale");
  return {.model = given("the spec's model", spec.model),
          .sample_shape = Shape(sizes),
          .classes = spec.classes,
          .inputs = spec.bytes ? DType::uint8 : DType::float32,
          .scaling = spec.scale != 0 ? std::optional(datasets::Scaling{spec.scale, spec.shift})
                                     : std::nullopt,
          .seed = spec.seed,
          .options = {.projection = spec.projection, .vocabulary = spec.vocabulary}};
}

federated::Training training_of(const fedengine_training& training) {
  return {.epochs = training.epochs,
          .steps = training.steps,
          .batch_size = training.batch_size,
          .shuffle = training.shuffle,
          .augment = training.augment,
          .optimizer = {.name = given("the optimizer", training.optimizer),
                        .momentum = training.momentum,
                        .nesterov = training.nesterov,
                        .weight_decay = training.weight_decay,
                        .clip = training.clip,
                        .beta1 = training.beta1,
                        .beta2 = training.beta2,
                        .alpha = training.rmsprop_alpha,
                        .epsilon = training.epsilon},
          .lr = training.lr != 0 ? std::optional(training.lr) : std::nullopt,
          .proximal = training.proximal,
          .keep_optimizer = training.keep_optimizer,
          .round = training.round,
          .client = training.client};
}

Tensor copy_of(const Layout& layout, const char* name, const float* values, std::size_t size) {
  Tensor tensor = Tensor::empty(layout.slot(name).shape);
  std::ranges::copy(buffer("values", values, size, tensor.numel()), tensor.data());
  return tensor;
}

}  // namespace

const char* fedengine_error() { return last_error.data(); }
const char* fedengine_version() { return FEDENGINE_VERSION; }

fedengine_status fedengine_model_create(const fedengine_spec* spec,
                                        const fedengine_machine* machine, fedengine_model** model) {
  return guarded([&] {
    fedengine_model*& made = *given("model", model);
    made = new fedengine_model(Learner(spec_of(*given("spec", spec)), machine_of(machine)));
  });
}

fedengine_status fedengine_model_load(const char* path, uint64_t seed,
                                      const fedengine_machine* machine, fedengine_model** model) {
  return guarded([&] {
    fedengine_model*& made = *given("model", model);
    made = new fedengine_model(Learner::load(given("path", path), machine_of(machine), seed));
  });
}

fedengine_status fedengine_model_save(const fedengine_model* model, const char* path) {
  return guarded([&] { given("model", model)->learner.save(given("path", path)); });
}

fedengine_status fedengine_model_spec(const fedengine_model* model, fedengine_spec* spec) {
  return guarded([&] {
    const federated::LearnerSpec& own = given("model", model)->learner.spec();
    *given("spec", spec) = {.model = own.model.c_str(),
                            .classes = own.classes,
                            .bytes = own.inputs == DType::uint8,
                            .scale = own.scaling->scale,
                            .shift = own.scaling->shift,
                            .seed = own.seed,
                            .projection = own.options.projection,
                            .vocabulary = own.options.vocabulary};
    std::ranges::copy(own.sample_shape, spec->sample_shape);
  });
}

const char* fedengine_model_class_name(const fedengine_model* model, int64_t label) {
  if (model == nullptr) return nullptr;
  const std::vector<std::string>& names = model->learner.class_names();
  return label >= 0 && label < std::ssize(names) ? names[label].c_str() : nullptr;
}

void fedengine_model_free(fedengine_model* model) { delete model; }

fedengine_status fedengine_samples_create(const fedengine_model* model, const void* inputs,
                                          size_t bytes, const int32_t* labels, size_t count,
                                          fedengine_samples** samples) {
  return guarded([&] {
    fedengine_samples*& made = *given("samples", samples);
    const Learner& learner = given("model", model)->learner;
    const federated::LearnerSpec& spec = learner.spec();
    const std::size_t each = spec.sample_shape.numel() * size_of(spec.inputs);
    if (bytes % each != 0 || bytes / each != count) {
      throw InputError(fmt::format("inputs has {} bytes, which is not {} samples of {} {}", bytes,
                                   count, name_of(spec.inputs), spec.sample_shape.str()));
    }
    const Shape rows{static_cast<Index>(count)};
    made = new fedengine_samples{learner.samples(
        {inputs, spec.inputs, rows + spec.sample_shape},
        labels != nullptr ? datasets::Array(labels, DType::int32, rows) : datasets::Array())};
  });
}

void fedengine_samples_free(fedengine_samples* samples) { delete samples; }

fedengine_training fedengine_default_training() {
  const federated::Training usual;
  return {.epochs = usual.epochs,
          .batch_size = usual.batch_size,
          .shuffle = usual.shuffle,
          .optimizer = "sgd",
          .beta1 = usual.optimizer.beta1,
          .beta2 = usual.optimizer.beta2,
          .rmsprop_alpha = usual.optimizer.alpha};
}

fedengine_status fedengine_train(fedengine_model* model, const fedengine_samples* samples,
                                 const fedengine_training* training, fedengine_score* score) {
  return guarded([&] {
    Learner& learner = given("model", model)->learner;
    const federated::Trained trained =
        learner.train(given("samples", samples)->samples,
                      training != nullptr ? training_of(*training) : federated::Training());
    if (score != nullptr) *score = {trained.loss, NAN, trained.samples};
  });
}

fedengine_status fedengine_evaluate(fedengine_model* model, const fedengine_samples* samples,
                                    fedengine_score* score) {
  return guarded([&] {
    fedengine_score& result = *given("score", score);
    const federated::Samples& own = given("samples", samples)->samples;
    const auto [loss, accuracy] = given("model", model)->learner.evaluate(own);
    result = {loss, accuracy.value_or(NAN), own.size()};
  });
}

fedengine_status fedengine_predict(fedengine_model* model, const fedengine_samples* samples,
                                   int32_t* classes, size_t size) {
  return guarded([&] {
    const federated::Samples& own = given("samples", samples)->samples;
    const auto to = buffer("classes", classes, size, own.size());
    std::ranges::copy(given("model", model)->learner.predict(own), to.begin());
  });
}

fedengine_status fedengine_logits(fedengine_model* model, const fedengine_samples* samples,
                                  float* logits, size_t size) {
  return guarded([&] {
    Learner& learner = given("model", model)->learner;
    const federated::Samples& own = given("samples", samples)->samples;
    const auto to = buffer("logits", logits, size, own.size() * learner.spec().classes);
    learner.logits(own).download(std::as_writable_bytes(to));
  });
}

fedengine_status fedengine_tensors(const fedengine_model* model, const fedengine_tensor** tensors,
                                   size_t* count) {
  return guarded([&] {
    given("tensors", tensors);
    *given("count", count) = given("model", model)->tensors.size();
    *tensors = model->tensors.data();
  });
}

size_t fedengine_weight_count(const fedengine_model* model) {
  return model != nullptr ? model->weight_count : 0;
}

fedengine_status fedengine_get_weights(const fedengine_model* model, const char* name,
                                       float* values, size_t size) {
  return guarded([&] {
    const Learner& learner = given("model", model)->learner;
    if (name != nullptr) {
      const Tensor tensor = learner.weight(name);
      tensor.download(std::as_writable_bytes(buffer("values", values, size, tensor.numel())));
      return;
    }
    const auto all = buffer("values", values, size, model->weight_count);
    const NamedTensors weights = learner.weights();
    for (const fedengine_tensor& part : model->tensors)
      weights.at(part.name).download(std::as_writable_bytes(all.subspan(part.offset, part.size)));
  });
}

fedengine_status fedengine_set_weights(fedengine_model* model, const char* name,
                                       const float* values, size_t size) {
  return guarded([&] {
    Learner& learner = given("model", model)->learner;
    if (name != nullptr)
      return learner.set_weight(name, copy_of(learner.layout(), name, values, size));
    const auto all = buffer("values", values, size, model->weight_count);
    NamedTensors weights;
    for (const fedengine_tensor& part : model->tensors)
      weights[part.name] = copy_of(learner.layout(), part.name, &all[part.offset], part.size);
    learner.set_weights(weights);
  });
}
