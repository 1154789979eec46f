#pragma once

#include <filesystem>

#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

bool is_npz(const std::filesystem::path& path);

/// NumPy's archive of inputs and labels, named as in X and y, x_train and y_train, or train_images
/// and train_labels. Bytes stay bytes, and other numbers become float32.
Dataset read_npz(const std::filesystem::path& path, const LoadOptions& options);

/// Just the inputs: the test set's, if it has several.
Dataset read_npz_inputs(const std::filesystem::path& path, const Dataset& like);

}  // namespace fedengine::datasets
