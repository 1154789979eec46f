#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include <fedengine/datasets/partitioners.hpp>
#include <fedengine/datasets/split.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/engine/names.hpp>

namespace fedengine::datasets {
namespace {

using Splitter = std::function<Partition(const Dataset& data, Index clients, Random random)>;

double parse_alpha(std::string_view text) {
  const double alpha = parse_number<double>(trimmed(text)).value_or(0);
  if (!std::isfinite(alpha) || alpha <= 0) {
    throw InputError(fmt::format(
        "a partition's ALPHA must be a positive number such as 0.5, not {}", excerpt(text)));
  }
  return alpha;
}

Splitter iid(std::string_view /*argument*/) { return split_iid; }

Splitter dirichlet(std::string_view argument) {
  return [alpha = parse_alpha(argument)](const Dataset& data, Index clients, Random random) {
    return split_dirichlet(data, alpha, clients, random);
  };
}

Splitter file(std::string_view path) {
  return [path](const Dataset& data, Index clients, Random /*random*/) {
    return read_split_file(data, path, clients);
  };
}

struct Partitioner {
  std::string_view form;
  Splitter (*parse)(std::string_view argument);
};

constexpr std::array partitioners{
    Partitioner{"iid", iid},
    Partitioner{"dirichlet:ALPHA", dirichlet},
    Partitioner{"file:PATH", file},
};

std::string_view before_colon(std::string_view spec) { return spec.substr(0, spec.find(':')); }

// The result may point into `spec`.
Splitter parse(std::string_view spec) {
  std::vector<std::string> names = partition_specs();
  for (std::string& name : names) name.resize(before_colon(name).size());
  const std::string_view name = before_colon(spec);
  const Partitioner& partitioner = partitioners[find_name("partition", name, names)];
  const std::string_view argument = spec.substr(std::min(name.size() + 1, spec.size()));
  if (argument.empty() != (partitioner.form == name)) {
    throw InputError(
        fmt::format("partition {} must have the form {}", excerpt(spec), partitioner.form));
  }
  return partitioner.parse(argument);
}

}  // namespace

std::vector<std::string> partition_specs() {
  std::vector<std::string> forms(partitioners.size());
  std::ranges::transform(partitioners, forms.begin(), &Partitioner::form);
  return forms;
}

void check_partition_spec(std::string_view spec) { parse(spec); }

Partition split(const Dataset& data, std::string_view spec, Index clients, Random random) {
  return parse(spec)(data, clients, random);
}

Index population(const Dataset& data, Index clients) {
  if (clients == 0) clients = 10;
  if (clients < 1 || clients > data.train_size) {
    throw InputError(fmt::format("cannot split the {} training samples of {} among {} clients",
                                 data.train_size, data.name, clients));
  }
  return clients;
}

}  // namespace fedengine::datasets
