#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fedengine/datasets/load.hpp>

// What the readers of arrays, image folders and LEAF's files have in common.
namespace fedengine::datasets {

inline constexpr Index max_input_bytes = Index{16} << 30;

/// Throws an InputError that names `path` if so many samples would be past the limits.
void check_room(const std::filesystem::path& path, Index samples, const Shape& sample, DType dtype);
/// A data set with room for them, all in its training set, and no labels yet.
Dataset with_room(const std::filesystem::path& path, Index samples, const Shape& sample,
                  DType dtype);

/// The label that is this number. Throws InputError unless it is a whole one.
std::string label_text(double number);

/// Gives `data` a label for each sample. The classes are the distinct labels in order, by value if
/// all are numbers. A share is held out if no sample is past `data.train_size`.
Dataset with_labels(const std::filesystem::path& path, Dataset data,
                    std::span<const std::string> labels);

/// One scale and shift for all the inputs, from the training samples.
Scaling scaling_for(const Dataset& data, Normalize normalize);

/// Throws InputError unless both or neither are bytes, since other numbers have a scale of their
/// own. `like` is of bytes unless it has float32 inputs.
void check_same_storage(const std::filesystem::path& path, const Dataset& data,
                        const Dataset& like);

/// What a name such as "Train" or "val" says its samples are for.
enum class Use : std::uint8_t { unsaid, train, test, validation };
Use use_named(std::string_view name);

/// What `folder` holds that is not hidden, in order of name. It is nothing if that is no folder.
std::vector<std::filesystem::path> visible_entries(const std::filesystem::path& folder);
/// The folder within `folder` that is for this use, or an empty path.
std::filesystem::path folder_for(Use use, const std::filesystem::path& folder);

/// In lower case, and without a ".gz" after it.
std::string extension_of(const std::filesystem::path& path);

}  // namespace fedengine::datasets
