#pragma once

#include <filesystem>

#include <fedengine/datasets/download.hpp>
#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

/// Whether this is a folder with CIFAR-10's batches in either published form, the parent of one, or
/// a tar archive.
bool is_cifar(const std::filesystem::path& path);

/// Reads the binary form: any number of data_batch_N.bin, in order of N, and test_batch.bin. The
/// result has no name or scaling yet.
Dataset read_cifar(const std::filesystem::path& path);

/// Whether it is a file whose name ends in .bin, with or without .gz.
bool is_cifar_batch(const std::filesystem::path& path);
/// One batch, as a test set.
Dataset read_cifar_batch(const std::filesystem::path& path);

/// From the source's cache folder, after fetching and unpacking `archive` if that has no batches.
Dataset load_cifar_like(const Source& source, const PublishedFile& archive,
                        const LoadOptions& options);

Dataset load_cifar10(const LoadOptions& options);

}  // namespace fedengine::datasets
