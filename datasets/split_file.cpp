#include <fmt/format.h>

#include <unordered_map>

#include <fedengine/datasets/csv.hpp>
#include <fedengine/datasets/partitioners.hpp>
#include <fedengine/datasets/text.hpp>
#include <fedengine/engine/files.hpp>

namespace fedengine::datasets {
namespace {

constexpr std::size_t max_file_bytes = 256 << 20;

enum Column : std::uint8_t { sample_column, client_column, split_column };

class SplitFile {
 public:
  SplitFile(const Dataset& data, const std::filesystem::path& path)
      : data_(data),
        path_(path),
        csv_(path, {"sample", "client", "split"}, max_file_bytes),
        line_of_(data.size()) {
    while (csv_.next_row()) {
      const std::int32_t sample = read_sample();
      const Index client = read_client();
      if (is_test_row()) {
        test_rows_.push_back({sample, client});
      } else {
        clients_[client].train.push_back(sample);
      }
    }
    if (clients_.empty()) throw_bad_file(path, "it has no rows below its header");
  }

  Index clients() const { return std::ssize(clients_); }

  Partition first(Index count) const {
    if (count < 1 || count > clients()) {
      throw_bad_file(path_,
                     fmt::format("{} clients were asked for, and it has {}", count, clients()));
    }
    Partition partition;
    for (const Client& client : std::span(clients_).first(count)) {
      if (client.train.empty()) {
        csv_.fail(client.line, fmt::format("client {} has only test rows", excerpt(client.name)));
      }
      partition.add_client(client.train);
      partition.names.push_back(client.name);
    }
    if (test_rows_.empty()) {
      partition.test = own_test_set(partition);
    } else {
      add_test_rows(partition);
    }
    return partition;
  }

 private:
  struct Client {
    std::string name;
    Index line;  // Where it first appears.
    std::vector<std::int32_t> train;
  };
  struct TestRow {
    std::int32_t sample;
    Index client;
  };

  std::int32_t read_sample() {
    const std::string_view cell = csv_.cell(sample_column);
    const Index sample = whole_number(cell).value_or(-1);
    if (sample < 0 || sample >= data_.size()) {
      csv_.fail(fmt::format("sample is {}; wanted a whole number from 0 to {}, in plain digits",
                            excerpt(cell), data_.size() - 1));
    }
    if (line_of_[sample] != 0) {
      csv_.fail(fmt::format("sample {} is already on line {}", sample, line_of_[sample]));
    }
    line_of_[sample] = csv_.line();
    return static_cast<std::int32_t>(sample);
  }

  Index read_client() {
    const std::string_view name = without_zero_fraction(csv_.cell(client_column));
    if (name.empty()) csv_.fail("the client's name is missing");
    const auto [place, is_new] = numbers_.try_emplace(lower_case(name), clients());
    if (is_new) clients_.push_back({std::string(name), csv_.line()});
    if (const Client& known = clients_[place->second]; known.name != name) {
      csv_.fail(
          fmt::format("client {} differs only in letter case from {} on line {}; spell them alike "
                      "or rename one",
                      excerpt(name), excerpt(known.name), known.line));
    }
    return place->second;
  }

  bool is_test_row() const {
    const std::string split = lower_case(csv_.cell(split_column));
    if (split != "train" && split != "test") {
      csv_.fail(fmt::format("split is {}; wanted train or test", excerpt(csv_.cell(split_column))));
    }
    return split == "test";
  }

  std::vector<std::int32_t> own_test_set(const Partition& partition) const {
    for (const std::int32_t sample : partition.samples) {
      if (sample < data_.train_size) continue;
      csv_.fail(line_of_[sample],
                fmt::format("sample {} would be both trained and scored on, since the test set "
                            "starts at {}; leave it out, or give the file test rows of its own",
                            sample, data_.train_size));
    }
    return data_.test_samples();
  }

  void add_test_rows(Partition& partition) const {
    const Index count = partition.clients();
    for (const TestRow& row : test_rows_) {
      if (row.client >= count) continue;
      partition.test.push_back(row.sample);
      partition.test_owners.push_back(static_cast<std::int32_t>(row.client));
    }
    if (partition.test.empty()) {
      throw_bad_file(path_, fmt::format("none of its test rows belongs to its first {} client{}",
                                        count, count == 1 ? "" : "s"));
    }
  }

  const Dataset& data_;
  std::filesystem::path path_;
  CsvReader csv_;
  std::vector<Index> line_of_;  // Each sample's, or 0.
  std::vector<Client> clients_;
  std::unordered_map<std::string, Index> numbers_;  // By name in lower case.
  std::vector<TestRow> test_rows_;
};

}  // namespace

Partition read_split_file(const Dataset& data, const std::filesystem::path& path, Index clients) {
  const SplitFile file(data, path);
  return file.first(clients == 0 ? file.clients() : clients);
}

}  // namespace fedengine::datasets
