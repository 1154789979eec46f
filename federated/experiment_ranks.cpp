// An experiment that several processes share. The leader announces each call that needs the others,
// and they make the same call.

#include <fmt/format.h>

#include <bit>

#include <fedengine/engine/error.hpp>
#include <fedengine/federated/checkpoint.hpp>
#include <fedengine/federated/experiment.hpp>

namespace fedengine::federated {

Experiment::~Experiment() { ranks_.announce(static_cast<Index>(Order::end)); }

void Experiment::together(Order order, const std::function<void()>& work) {
  ranks_.announce(static_cast<Index>(order));
  ranks_.together(work);
}

void Experiment::join(Communicator& communicator) {
  const Device device = federation_.device();
  Ranks ranks(communicator, device);
  if (ranks.size() == 1) return;
  ranks.together([&] {
    if (!history_.empty()) throw std::logic_error("only a new experiment can be shared");
    if (!algorithm_->communicates()) throw InputError("central training cannot be shared");
    const std::string kind = device.is_host() ? "the CPU" : "a GPU";
    if (const std::string first = ranks.broadcast(kind); first != kind) {
      throw InputError(fmt::format(
          "it would use {}, and rank 0 {}; start one rank for each GPU, or set device to cpu", kind,
          first));
    }
    for (const auto& [name, checksum] : fingerprints(federation_, global_.layout)) {
      if (ranks.broadcast(checksum) != checksum)
        throw InputError(fmt::format("it does not have the same {} as rank 0", name));
    }
    alike_ =
        ranks.least(ranks.broadcast(device.description()) == device.description() ? 1 : 0) == 1;
  });
  if (!alike_) {
    notices_.emplace_back(
        "the ranks' devices differ, so the rounding depends on which of them trains a client");
  }
  ranks_ = ranks;
}

void Experiment::lead(Communicator& communicator) {
  if (communicator.rank() != 0) throw std::logic_error("only rank 0 leads");
  join(communicator);
}

void Experiment::follow(Communicator& communicator) {
  if (communicator.rank() == 0) throw std::logic_error("rank 0 does not follow");
  // The leader throws every failure too, and decides what comes of it.
  const auto succeeds = [](const auto& work) {
    try {
      work();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  };
  if (!succeeds([&] { join(communicator); })) return;
  for (Order order{}; (order = static_cast<Order>(ranks_.await_order())) != Order::end;)
    succeeds([&] { obey(order); });
}

// The arguments that matter come from the leader.
void Experiment::obey(Order order) {
  if (order == Order::next) next();
  if (order == Order::predict) predictions();
  if (order == Order::restore) restore({});
  if (order == Order::list) remembering_clients();
  if (order == Order::read) read_clients("", {}, {});
  if (order == Order::count) state_size();
}

// An algorithm that passes results out of its cohorts by itself would otherwise be silently wrong.
void Experiment::check_same_on_all_ranks(const Model& model) {
  if (ranks_.size() == 1 || !alike_) return;
  const Tensor weights = model.weights.to(Device::cpu()).contiguous();
  Index checksum = 0;
  for (const float weight : std::span(weights.data(), weights.numel()))
    checksum += std::bit_cast<std::uint32_t>(weight);
  if (ranks_.least(checksum) == checksum) return;
  throw std::runtime_error(
      "its model differs from another rank's; what an algorithm's cohorts compute must reach the "
      "server through an Aggregate, a Mean or Round::collect()");
}

}  // namespace fedengine::federated
