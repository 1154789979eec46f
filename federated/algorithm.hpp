#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fedengine/federated/aggregate.hpp>
#include <fedengine/federated/model.hpp>
#include <fedengine/federated/round.hpp>
#include <fedengine/federated/settings.hpp>

namespace fedengine::federated {

using Names = std::vector<std::string>;

/// What an algorithm's clients send. It decides what the algorithm can be combined with.
enum class Exchange : std::uint8_t {
  none,
  other,     ///< Something that does not pass through an Aggregate.
  stateful,  ///< All of it does, so robust rules and faulty updates work.
  /// So too, and it is a single update, which depends on nothing that the client kept from earlier
  /// rounds. Then differential privacy works as well.
  update,
};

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

  /// The settings that it really runs under.
  virtual Settings adapt(Settings settings) const { return settings; }

  /// For a personalised algorithm: the tensors of which each client has its own version. `sample`
  /// is a batch for the network.
  virtual std::optional<Names> personal_tensors(nn::Network& /*network*/,
                                                const Tensor& /*sample*/) const {
    return {};
  }
  /// The end of the sentence "The global model ...", if readers of its score need one.
  virtual std::string global_model() const { return ""; }

  virtual Exchange exchange() const { return Exchange::other; }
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
  double server_lr =
      0;  ///< If it has a server step: the usual rate, and make() is also given "server-lr".
};

/// The usual AlgorithmEntry::make.
template <class Kind>
std::unique_ptr<Algorithm> make(const AlgorithmOptions& options) {
  if constexpr (std::is_default_constructible_v<Kind>) {
    return std::make_unique<Kind>();
  } else {
    return std::make_unique<Kind>(options);
  }
}

const std::vector<AlgorithmEntry>& algorithms();

/// Throws InputError, with the nearest name, if there is no such algorithm.
const AlgorithmEntry& find_algorithm(std::string_view name);

std::unique_ptr<Algorithm> make_algorithm(const Settings& settings);

}  // namespace fedengine::federated
