#include <fmt/format.h>

#include <fedengine/datasets/idx.hpp>
#include <fedengine/datasets/mnist.hpp>

namespace fedengine::datasets {
namespace {

namespace fs = std::filesystem;

constexpr MnistLike fashion_mnist{
    "fashion-mnist",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    {{{47'040'016, "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
      {60'008, "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
      {7'840'016, "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
      {10'008, "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"}}}};

constexpr MnistLike mnist{
    "mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    {{{47'040'016, "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"},
      {60'008, "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"},
      {7'840'016, "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"},
      {10'008, "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"}}}};

std::vector<PublishedFile> missing_files(const MnistLike& source, const fs::path& folder) {
  const auto found = find_idx_files(folder);
  std::vector<PublishedFile> missing;
  for (std::size_t file = 0; file < found.size(); ++file) {
    if (!found[file].empty()) continue;
    missing.push_back(
        {fmt::format("{}.gz", idx_names[file]), source.files[file], /*inflated=*/true});
  }
  return missing;
}

}  // namespace

Dataset load_mnist_like(const MnistLike& source, const LoadOptions& options) {
  const fs::path installed = fs::path("/usr/share/datasets") / source.name;
  if (missing_files(source, installed).empty()) return read_idx_folder(installed);

  const fs::path folder = cache_folder(source.name);
  download({source.name, source.address}, missing_files(source, folder), options);
  return read_idx_folder(folder);
}

Dataset load_fashion_mnist(const LoadOptions& options) {
  return load_mnist_like(fashion_mnist, options);
}

Dataset load_mnist(const LoadOptions& options) { return load_mnist_like(mnist, options); }

}  // namespace fedengine::datasets
