/// fedengine's C interface: one model, trained and used on the caller's buffers.
///
/// A call that can fail returns a status, and fedengine_error() says why. Its outputs and the model
/// are then as they were. No pointer that is passed in is kept. Any one thread may use a model at a
/// time, and different models may be in use at once.

#ifndef FEDENGINE_H
#define FEDENGINE_H

// NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum fedengine_status {
  FEDENGINE_OK,
  FEDENGINE_BAD_INPUT,  ///< An argument, the data or a file is wrong.
  FEDENGINE_DIVERGED,   ///< Training ran away to NaN or infinity.
  FEDENGINE_OUT_OF_MEMORY,
  FEDENGINE_FAILED,  ///< Anything else, such as a full disk.
} fedengine_status;

/// One line on this thread's last failure. It lasts until the next.
const char* fedengine_error(void);
/// Such as "0.1.0".
const char* fedengine_version(void);

// Models

typedef struct fedengine_model fedengine_model;

#define FEDENGINE_MAX_AXES 6

/// What is left at zero takes its default.
typedef struct fedengine_spec {
  const char* model;  ///< As --model takes it: "cnn", "mlp:200:200", or a TOML file of layers.
  int64_t sample_shape[FEDENGINE_MAX_AXES];  ///< PyTorch's, such as {1, 28, 28}; then zeros.
  int64_t classes;
  bool bytes;  ///< The inputs are uint8_t, and not float.
  /// An input x becomes scale * x + shift. By default bytes become -1 to 1, and floats stay.
  float scale, shift;
  uint64_t seed;       ///< The initial weights are those of a run with this seed.
  int64_t projection;  ///< The outputs of MOON's projection head, if there is to be one.
  /// If positive, a sample is a text: tokens below this number, as floats, padded with zeros.
  int64_t vocabulary;
} fedengine_spec;

/// Where a model works. NULL stands for the defaults.
typedef struct fedengine_machine {
  const char* device;  ///< "cpu" (the default), "cuda" or "auto".
  int threads;         ///< 0 for every core.
} fedengine_machine;

fedengine_status fedengine_model_create(const fedengine_spec* spec,
                                        const fedengine_machine* machine, fedengine_model** model);
/// From a run's model.safetensors, or from fedengine_model_save(). The seed is for training.
fedengine_status fedengine_model_load(const char* path, uint64_t seed,
                                      const fedengine_machine* machine, fedengine_model** model);
fedengine_status fedengine_model_save(const fedengine_model* model, const char* path);
/// What it was made from or loaded as. The name lasts as long as the model.
fedengine_status fedengine_model_spec(const fedengine_model* model, fedengine_spec* spec);
/// The name that the model's data gave a class, or NULL. It lasts as long as the model.
const char* fedengine_model_class_name(const fedengine_model* model, int64_t label);
/// NULL is ignored.
void fedengine_model_free(fedengine_model* model);

// Samples

/// A checked copy of the caller's buffers, for any model of the same data on the same device.
typedef struct fedengine_samples fedengine_samples;

/// `inputs` is [count, sample shape...] in row-major order, and `bytes` is its size. `labels` has
/// `count` classes, or is NULL if the samples are only to be predicted.
fedengine_status fedengine_samples_create(const fedengine_model* model, const void* inputs,
                                          size_t bytes, const int32_t* labels, size_t count,
                                          fedengine_samples** samples);
/// NULL is ignored.
void fedengine_samples_free(fedengine_samples* samples);

// Training and predicting

/// Start from fedengine_default_training(). The names are the command's.
typedef struct fedengine_training {
  int64_t epochs;
  int64_t steps;       ///< If positive, in place of the epochs.
  int64_t batch_size;  ///< 0 for all of the samples.
  bool shuffle, augment;

  const char* optimizer;  ///< "sgd", "adagrad", "rmsprop", "adam" or "adamw".
  double lr;              ///< 0 for the optimiser's usual rate.
  float momentum, weight_decay, clip, epsilon;
  bool nesterov;
  double beta1, beta2, rmsprop_alpha;
  double proximal;      ///< FedProx's mu: a pull towards the weights that the call starts at.
  bool keep_optimizer;  ///< Its state carries on between calls that ask for this.

  /// With the seed, these address the shuffling and the dropout: they are this client's in this
  /// round of a simulation. Round 0 stands for the one after the last call's.
  int64_t round, client;
} fedengine_training;

/// One epoch of SGD at 0.01, in shuffled batches of 10.
fedengine_training fedengine_default_training(void);

typedef struct fedengine_score {
  double loss;      ///< The mean.
  double accuracy;  ///< From 0 to 1. It is NaN in training, and if the model does not classify.
  int64_t samples;  ///< Counting each epoch.
} fedengine_score;

/// `training` may be NULL for the defaults, and `score` if it is not wanted.
fedengine_status fedengine_train(fedengine_model* model, const fedengine_samples* samples,
                                 const fedengine_training* training, fedengine_score* score);
fedengine_status fedengine_evaluate(fedengine_model* model, const fedengine_samples* samples,
                                    fedengine_score* score);
/// Writes each sample's class. Here and below, `size` counts the buffer's elements, and must be
/// exactly what is needed.
fedengine_status fedengine_predict(fedengine_model* model, const fedengine_samples* samples,
                                   int32_t* classes, size_t size);
/// Writes [samples, classes].
fedengine_status fedengine_logits(fedengine_model* model, const fedengine_samples* samples,
                                  float* logits, size_t size);

// Weights, in PyTorch's names and layouts

typedef struct fedengine_tensor {
  const char* name;                   ///< Such as "conv1.weight".
  int64_t shape[FEDENGINE_MAX_AXES];  ///< Then zeros.
  size_t offset, size;                ///< Where it lies among all of the weights, in floats.
} fedengine_tensor;

/// The model's tensors, in order. The list lasts as long as the model.
fedengine_status fedengine_tensors(const fedengine_model* model, const fedengine_tensor** tensors,
                                   size_t* count);
/// The floats in all of them; 0 for NULL.
size_t fedengine_weight_count(const fedengine_model* model);
/// The tensor called `name`, or for NULL all of them end to end.
fedengine_status fedengine_get_weights(const fedengine_model* model, const char* name,
                                       float* values, size_t size);
fedengine_status fedengine_set_weights(fedengine_model* model, const char* name,
                                       const float* values, size_t size);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming)

#endif
