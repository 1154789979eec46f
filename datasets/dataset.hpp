#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <fedengine/datasets/batches.hpp>
#include <fedengine/datasets/vocabulary.hpp>
#include <fedengine/engine/tensor.hpp>

namespace fedengine::datasets {

/// What a stored value x becomes on its way into a batch: scale * x + shift.
struct Scaling {
  float scale = 1;
  float shift = 0;
};

/// What a data set of texts has beside its samples. Each of those is [steps] tokens, then zeros.
struct Text {
  std::vector<std::string> vocabulary;  ///< By token. 0 is padding, and 1 whatever is unknown.
  std::vector<std::int32_t> lengths;    ///< Each sample's tokens.
  bool next_token = false;  ///< A label is the token that follows, so the classes are the tokens.
  Tokenizer tokenizer = Tokenizer::words;
};

/// Who made the samples, where the data says so. These are its natural clients.
struct Sources {
  std::vector<std::string> names;
  std::vector<std::int32_t> of_sample;  ///< A place among the names, or -1 for nobody.
  bool own_tests = false;               ///< Each is tested on the test samples that it made.
};

struct TableEncoding;

/// Labelled samples, numbered through the training set and on through the test set. They stay as
/// they were read, usually as bytes, and are scaled as each batch is gathered.
struct Dataset {
  std::string name;
  Shape sample_shape;  ///< PyTorch's: [channels, height, width] for an image.
  Tensor inputs;       ///< uint8 or float32 [samples, sample_shape.numel()]; images channels-last.
  Tensor labels;       ///< int32 [samples], each below `classes`.
  Index train_size = 0;
  Index classes = 0;
  Scaling scaling;
  std::shared_ptr<const Text> text;        ///< Null unless the samples are texts.
  std::shared_ptr<const Sources> sources;  ///< Null unless the data names them.
  bool fitted = false;  ///< The scaling or the vocabulary was measured on the training samples.

  std::vector<std::string> class_names;        ///< By label, or none if they are just numbered.
  std::shared_ptr<const TableEncoding> table;  ///< Null unless the samples are a table's rows.
  std::vector<std::string> sample_names;       ///< Of inputs to predict for, if they have any.
  std::vector<std::string> notes;              ///< What the reader held out, filled in or left out.

  Index size() const { return labels.numel(); }

  /// The same data on `device`.
  Dataset to(Device device) const;

  /// The scaled inputs [samples, sample_shape...] of the int32 `samples`, zero for a negative one.
  /// Texts are cut to `steps`, if that is positive.
  Tensor gather(const Tensor& samples, Index steps = 0) const;
  /// A batch of the first sample alone, to try a model on. The data must be on the host.
  Tensor first_sample() const { return gather(Tensor::zeros({1}, {}, DType::int32)); }
  /// The steps that these texts need, at least 1. It is 0 if the samples are not texts.
  Index longest(std::span<const std::int32_t> samples) const;

  /// As gather(), with each image padded, cropped and mirrored as its int32 random_crop() says.
  Tensor gather_augmented(const Tensor& samples, const Tensor& crops) const;
  /// Throws InputError unless the samples are images.
  void check_augmentable() const;

  /// One pass over the training set, in an order drawn from `shuffle` and with crops drawn from
  /// `augment`, where those are given. The last batch may be short, and a batch of texts is as long
  /// as its longest. Give each epoch its own streams: `random.fork(epoch)`.
  Batches batches(Index batch_size, std::optional<Random> shuffle = {},
                  std::optional<Random> augment = {}) const;
  Batches test_batches(Index batch_size) const;

  /// The numbers of the samples in each set, in order.
  std::vector<std::int32_t> train_samples() const;
  std::vector<std::int32_t> test_samples() const;
};

/// The number of the kernels::Crop through which `sample` is seen in the epoch with this stream.
std::int32_t random_crop(const Random& epoch, std::int32_t sample);

/// The data set whose texts, of `text.lengths`, follow one another in `tokens`. It has no name or
/// classes yet. Throws InputError if they would take more than 8 GiB once padded.
Dataset text_dataset(Text text, std::span<const std::int32_t> tokens,
                     const std::vector<std::int32_t>& labels, Index train_size);

}  // namespace fedengine::datasets
