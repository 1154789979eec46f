#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/tools/cli/config_file.hpp>
#include <fedengine/tools/cli/folder.hpp>

namespace fedengine::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_used(const fs::path& folder, std::string_view file) {
  throw InputError(
      fmt::format("{} already holds a run's {}; choose another --out", folder.string(), file));
}

// False if the folder was there already.
bool make_folder(const fs::path& folder) {
  std::error_code error;
  const bool made = fs::create_directories(folder, error);
  if (error) {
    throw InputError(
        fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  }
  return made;
}

fs::path fresh_folder() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  (void)std::strftime(stamp.data(), stamp.size(), "runs/%Y-%m-%d-%H%M%S",
                      localtime_r(&now, &local));
  fs::path folder = stamp.data();
  for (int count = 2; !make_folder(folder); ++count) {
    folder = fmt::format("{}-{}", stamp.data(), count);
  }
  return folder;
}

}  // namespace

void refuse_if_used(const fs::path& folder) {
  if (folder.empty()) return;
  for (const std::string_view name :
       {metrics_name, model_name, report_name, config_name, clients_name, personal_name}) {
    std::error_code unreadable;
    if (fs::exists(fs::symlink_status(folder / name, unreadable))) refuse_used(folder, name);
  }
}

fs::path claim_folder(const Plan& plan) {
  const std::string text = to_toml(plan);
  fs::path folder = plan.out.empty() ? fresh_folder() : plan.out;
  make_folder(folder);
  refuse_if_used(folder);

  const fs::path config = folder / config_name;
  const int claim = open(config.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (claim < 0 && errno == EEXIST) refuse_used(folder, config_name);
  if (claim < 0) {
    const std::string cause = std::generic_category().message(errno);
    throw InputError(fmt::format("cannot write in {}: {}", folder.string(), cause));
  }
  close(claim);
  write_file_atomically(config, text);
  return folder;
}

MetricsFile::MetricsFile(fs::path path, Columns columns)
    : path_(std::move(path)), columns_(columns), stream_(path_) {
  write(fmt::format(
      "round,train_loss,test_loss,test_accuracy,samples,bytes_up,bytes_down,seconds{}{}{}\n",
      columns.personal ? ",personal_accuracy" : "", columns.epsilon ? ",epsilon" : "",
      columns.clients ? ",participants,client_deviation,client_p10" : ""));
}

void MetricsFile::append(const federated::RoundMetrics& round) {
  const auto cell = [](std::optional<double> value) { return value ? fmt::to_string(*value) : ""; };
  std::string line = fmt::format("{},{},{},{},{},{},{},{:.6f}", round.round, cell(round.train_loss),
                                 cell(round.test_loss), cell(round.test_accuracy), round.samples,
                                 round.bytes_up, round.bytes_down, round.seconds);
  if (columns_.personal) line += "," + cell(round.personal_accuracy);
  if (columns_.epsilon) line += "," + cell(round.epsilon);
  if (columns_.clients)
    line += fmt::format(",{},{},{}", round.participants, cell(round.client_deviation),
                        cell(round.client_p10));
  write(line + "\n");
}

void MetricsFile::write(std::string_view line) {
  if (!(stream_ << line << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
  }
}

}  // namespace fedengine::cli
