#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include <fedengine/federated/metrics.hpp>
#include <fedengine/tools/cli/plan.hpp>

namespace fedengine::cli {

inline constexpr std::string_view config_name = "config.toml";
inline constexpr std::string_view metrics_name = "metrics.csv";
inline constexpr std::string_view model_name = "model.safetensors";
inline constexpr std::string_view report_name = "report.html";
inline constexpr std::string_view clients_name = "clients.csv";
inline constexpr std::string_view personal_name = "personal.safetensors";

/// Throws InputError if `folder` holds any of a run's files.
void refuse_if_used(const std::filesystem::path& folder);

/// Takes the plan's folder, or a fresh one under runs/, by writing the plan's config.toml in it. Of
/// processes that try at once, one succeeds. Throws InputError if the folder cannot be had.
std::filesystem::path claim_folder(const Plan& plan);

/// A run's metrics.csv.
class MetricsFile {
 public:
  /// Those that only some runs have.
  struct Columns {
    bool personal, epsilon, clients;
  };

  MetricsFile(std::filesystem::path path, Columns columns);
  /// The row is in the file when this returns.
  void append(const federated::RoundMetrics& round);

 private:
  void write(std::string_view line);

  std::filesystem::path path_;
  Columns columns_;
  std::ofstream stream_;
};

}  // namespace fedengine::cli
