#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <fedengine/datasets/idx.hpp>
#include <fedengine/datasets/mnist.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>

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

std::string gzipped_name(std::size_t file) { return fmt::format("{}.gz", idx_names[file]); }

std::vector<std::size_t> missing_files(const fs::path& folder) {
  const auto found = find_idx_files(folder);
  std::vector<std::size_t> missing;
  for (std::size_t file = 0; file < found.size(); ++file) {
    if (found[file].empty()) missing.push_back(file);
  }
  return missing;
}

void fetch(const MnistLike& source, std::size_t file, const fs::path& folder,
           const LoadOptions& options) {
  if (!options.download) throw InputError(fmt::format("{} is not on this machine", source.name));
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure) {
    throw_bad_file(folder, failure.message() + " (FEDENGINE_DATA chooses another place)");
  }
  std::string url = options.mirror.empty() ? std::string(source.address) : options.mirror;
  if (!url.ends_with('/')) url += '/';
  const std::string name = gzipped_name(file);
  const auto progress = [&](Index done, Index total) {
    if (options.progress) options.progress(name, done, total);
  };
  write_file_atomically(folder / name, download_gzipped(url + name, source.files[file], progress));
}

}  // namespace

Dataset load_mnist_like(const MnistLike& source, const LoadOptions& options) {
  const fs::path installed = fs::path("/usr/share/datasets") / source.name;
  if (missing_files(installed).empty()) return read_idx_folder(installed);

  const fs::path folder = cache_folder(source.name);
  try {
    for (const std::size_t file : missing_files(folder)) fetch(source, file, folder, options);
  } catch (const InputError& error) {
    std::vector<std::string> names;
    std::ranges::transform(missing_files(folder), std::back_inserter(names), gzipped_name);
    throw InputError(fmt::format("{}; put {} from {} into {}", error.what(), fmt::join(names, ", "),
                                 source.address, folder.string()));
  }
  return read_idx_folder(folder);
}

Dataset load_fashion_mnist(const LoadOptions& options) {
  return load_mnist_like(fashion_mnist, options);
}

Dataset load_mnist(const LoadOptions& options) { return load_mnist_like(mnist, options); }

}  // namespace fedengine::datasets
