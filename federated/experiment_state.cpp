// An experiment's state as named tensors, and back. No random stream is among them, because each is
// addressed by its round.

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cmath>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/files.hpp>
#include <fedengine/federated/experiment.hpp>

namespace fedengine::federated {
namespace {

constexpr std::string_view server_prefix = "server/";
constexpr std::string_view client_prefix = "client/";

template <class Visit>
void for_each_column(const Visit& visit) {
  visit("metrics/round", &RoundMetrics::round);
  visit("metrics/train_loss", &RoundMetrics::train_loss);
  visit("metrics/test_loss", &RoundMetrics::test_loss);
  visit("metrics/test_accuracy", &RoundMetrics::test_accuracy);
  visit("metrics/samples", &RoundMetrics::samples);
  visit("metrics/bytes_up", &RoundMetrics::bytes_up);
  visit("metrics/bytes_down", &RoundMetrics::bytes_down);
  visit("metrics/seconds", &RoundMetrics::seconds);
  visit("metrics/participants", &RoundMetrics::participants);
  visit("metrics/personal_accuracy", &RoundMetrics::personal_accuracy);
  visit("metrics/client_deviation", &RoundMetrics::client_deviation);
  visit("metrics/client_p10", &RoundMetrics::client_p10);
  visit("metrics/epsilon", &RoundMetrics::epsilon);
}

// Tensors have no doubles, so those are kept as their bits, with NaN for a missing one.
Index encode(Index value) { return value; }
Index encode(double value) { return std::bit_cast<Index>(value); }
Index encode(const std::optional<double>& value) { return encode(value.value_or(std::nan(""))); }

void decode(Index bits, Index& value) { value = bits; }
void decode(Index bits, double& value) { value = std::bit_cast<double>(bits); }
void decode(Index bits, std::optional<double>& value) {
  if (!std::isnan(std::bit_cast<double>(bits))) value = std::bit_cast<double>(bits);
}

void require(bool fits, std::string_view name) {
  if (!fits)
    throw InputError(fmt::format("the saved {} does not fit this experiment", excerpt(name)));
}

const Tensor& part(const NamedTensors& state, std::string_view name) {
  require(state.contains(name), name);
  return state.find(name)->second;
}

std::vector<RoundMetrics> history_in(const NamedTensors& state) {
  std::vector<RoundMetrics> history(part(state, "metrics/round").numel());
  for_each_column([&](const char* name, auto column) {
    const std::vector<Index> values = part(state, name).to_vector<Index>();
    require(values.size() == history.size(), name);
    for (std::size_t i = 0; i < values.size(); ++i) decode(values[i], history[i].*column);
  });
  return history;
}

}  // namespace

NamedTensors Experiment::state() {
  if (broken_ || history_.empty())
    throw std::logic_error("there is a state only after a whole round");
  NamedTensors state{{"model", global_.weights}};
  if (!global_.widths.empty())
    state["widths"] = Tensor::from(global_.widths, {std::ssize(global_.widths)});
  if (personal_ && !personal_->empty()) state["personal_start"] = federation_.personal()->initial();
  for_each_column([&](const char* name, auto column) {
    std::vector<Index> values(history_.size());
    std::ranges::transform(history_, values.begin(),
                           [&](const RoundMetrics& round) { return encode(round.*column); });
    state[name] = Tensor::from(values, {std::ssize(values)});
  });
  for (const auto& [name, tensor] : federation_.server_state())
    state[fmt::format("{}{}", server_prefix, name)] = tensor;
  federation_.client_state().for_each(
      [&](Index client, const std::string& name, const Tensor& tensor) {
        state[fmt::format("{}{}/{}", client_prefix, client, name)] = tensor;
      });
  return state;
}

void Experiment::restore(const NamedTensors& state) {
  if (!history_.empty() || std::exchange(broken_, true))
    throw std::logic_error("only a new experiment can be restored");
  // Algorithms keep their weights on the device, and their indices on the host.
  const auto placed = [&](const Tensor& tensor) {
    return tensor.dtype() == DType::float32 ? tensor.to(federation_.device()) : tensor;
  };

  if (!global_.widths.empty()) {
    const nn::Widths widths = part(state, "widths").to_vector<Index>();
    if (widths != global_.widths) global_ = initial_model(federation_.task().architecture, widths);
  }
  require(part(state, "model").shape() == global_.weights.shape(), "model");
  global_.weights = placed(part(state, "model"));
  if (personal_) {
    const Model start{global_.widths, global_.layout, global_.weights.clone()};
    if (!personal_->empty())
      PersonalParts(start, *personal_).unpack(part(state, "personal_start"), start.weights);
    federation_.personalize({start, *personal_});
  }

  for (const auto& [name, tensor] : state) {
    if (name.starts_with(server_prefix)) {
      federation_.server_state()[name.substr(server_prefix.size())] = placed(tensor);
    } else if (name.starts_with(client_prefix)) {
      Index client = -1;
      const char* const slash =
          std::from_chars(&name[client_prefix.size()], &name[name.size()], client).ptr;
      require(client >= 0 && client < federation_.task().partition.clients() && *slash == '/',
              name);
      federation_.client_state().put(client, slash + 1, placed(tensor));
    }
  }

  history_ = history_in(state);
  // It may have been scored only for being the last, which it no longer is.
  if (RoundMetrics& last = history_.back(); !is_scored(last.round)) {
    last.test_loss = last.test_accuracy = last.personal_accuracy = last.client_deviation =
        last.client_p10 = std::nullopt;
  }
  broken_ = false;
}

}  // namespace fedengine::federated
