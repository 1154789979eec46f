#pragma once

#include <array>
#include <string_view>

#include <fedengine/datasets/download.hpp>
#include <fedengine/datasets/load.hpp>

namespace fedengine::datasets {

/// A data set that is published as MNIST is: four gzipped IDX files under one address.
struct MnistLike {
  std::string_view name;
  std::string_view address;
  std::array<Contents, 4> files;  ///< Once inflated, in the order of idx_names.
};

/// From /usr/share/datasets/NAME, else from the user's cache, after fetching what that lacks.
Dataset load_mnist_like(const MnistLike& source, const LoadOptions& options);

Dataset load_fashion_mnist(const LoadOptions& options);
Dataset load_mnist(const LoadOptions& options);

}  // namespace fedengine::datasets
