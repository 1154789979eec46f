#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops/elementwise.hpp>
#include <fedengine/engine/ops/reduce.hpp>
#include <fedengine/federated/privacy.hpp>
#include <fedengine/kernels/update_rules.hpp>

namespace fedengine::federated {
namespace {

float expected_clients(const Round& round) {
  return static_cast<float>(round.federation().clients_per_round());
}

// Why epsilon would be untrue, or nothing.
std::string leak_in(const Federation& federation, const Algorithm& algorithm,
                    const Layout& layout) {
  const Settings& settings = federation.settings();
  if (algorithm.exchange() == Exchange::stateful) {
    return fmt::format(
        "{}'s clients send more than an update, or one that depends on what they kept from earlier "
        "rounds",
        settings.algorithm);
  }
  if (algorithm.exchange() != Exchange::update) {
    return fmt::format("{}'s clients do not send one update that could be clipped",
                       settings.algorithm);
  }
  if (settings.aggregate != Aggregation::mean)
    return "the noise is scaled to a sum, and so needs aggregate mean";
  if (layout.has_statistics()) {
    return "BatchNorm's statistics would leave the clients without noise; use GroupNorm, as "
           "resnet18-gn does";
  }
  if (federation.pretraining_rounds() > 0)
    return "pretraining is not accounted for; set pretrain-epochs to 0";
  const datasets::Dataset& data = federation.task().data;
  if (!data.fitted) return "";
  return data.text != nullptr
             ? "the vocabulary comes from the clients' texts without noise; give init a model "
               "whose vocabulary is public"
             : "normalize standard measures the clients' samples without noise; choose one that "
               "measures nothing, such as none";
}

}  // namespace

Tensor clipped_shares(const Round& round, const Tensor& updates) {
  const kernels::ClipFactor clip{static_cast<float>(round.settings().dp_clip)};
  return mapped(clip, sum_of_squares(updates, 1)) / expected_clients(round);
}

Tensor privacy_noise(const Round& round, const Layout& layout) {
  const auto deviation = static_cast<float>(round.settings().dp_noise * round.settings().dp_clip);
  return noise_on_weights(layout, {round.random("privacy").key()}, round.device()) *
         (deviation / expected_clients(round));
}

void check_privacy(const Federation& federation, const Algorithm& algorithm, const Layout& layout) {
  const Settings& settings = federation.settings();
  if (!settings.is_private()) {
    if (settings.dp_noise > 0)
      throw InputError("dp-noise needs dp-clip, of which the noise is a multiple");
    return;
  }
  if (const std::string leak = leak_in(federation, algorithm, layout); !leak.empty()) {
    throw InputError("differential privacy would not hold: " + leak);
  }
}

}  // namespace fedengine::federated
