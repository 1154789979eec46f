#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <fedengine/federated/model.hpp>
#include <fedengine/federated/round.hpp>
#include <fedengine/federated/settings.hpp>

namespace fedengine::federated {

/// A federated algorithm, clients' and server's halves together. Whatever it carries from round to
/// round it keeps in the Round's named state, and not in members.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  /// Plays one round, and replaces `global`, the model that is scored and saved.
  virtual void run(Round& round, Model& global) const = 0;

  /// A sentence for each setting that it has to ignore, or under which it cannot do its job.
  virtual std::vector<std::string> notices(const Settings& /*settings*/,
                                           const Task& /*task*/) const {
    return {};
  }

  /// False if all the data is in one place.
  virtual bool communicates() const { return true; }

  /// Throws InputError, before any training, if it cannot work on this task.
  virtual void check(const Task& /*task*/) const {}
};

/// One of an algorithm's own settings. The command line offers it as --NAME.
struct Option {
  enum class Kind : std::uint8_t { real, integer, flag };

  std::string name;
  std::string help;
  double default_value, low, high;
  Kind kind = Kind::real;
};

struct AlgorithmEntry {
  std::string name;
  std::string title;  ///< As its paper writes it.
  std::vector<Option> options;
  /// Is given a value for each of `options`.
  std::function<std::unique_ptr<Algorithm>(const AlgorithmOptions&)> make;
};

const std::vector<AlgorithmEntry>& algorithms();

/// Throws InputError, with the nearest name, if there is no such algorithm.
const AlgorithmEntry& find_algorithm(std::string_view name);

std::unique_ptr<Algorithm> make_algorithm(const Settings& settings);

}  // namespace fedengine::federated
