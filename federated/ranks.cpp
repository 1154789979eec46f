#include <fmt/format.h>

#include <cstring>

#include <fedengine/engine/error.hpp>
#include <fedengine/engine/scoped.hpp>
#include <fedengine/federated/metrics.hpp>
#include <fedengine/federated/ranks.hpp>
#include <fedengine/federated/raw_tensor.hpp>

namespace fedengine::federated {
namespace {

constexpr Index nothing = std::numeric_limits<Index>::max();
// A rank that has failed answers least() with this plus its number.
constexpr Index failed = std::numeric_limits<Index>::min();

// In a message, each tensor is one of these, its name and its elements.
struct Heading {
  TensorForm form;
  std::size_t name_size;
  bool on_host;
};

// It is never empty.
std::string pack(const NamedTensors& tensors) {
  std::string message = "T";
  for (const auto& [name, tensor] : tensors) {
    const RawTensor raw(tensor);
    const Heading heading{raw.form(), name.size(), tensor.device().is_host()};
    message.append(reinterpret_cast<const char*>(&heading), sizeof heading).append(name);
    message.append(reinterpret_cast<const char*>(raw.bytes().data()), raw.bytes().size());
  }
  return message;
}

NamedTensors unpack(std::string_view message, Device accelerator) {
  const auto take = [&](void* to, std::size_t size) {
    message.remove_prefix(message.copy(static_cast<char*>(to), size));
  };
  NamedTensors tensors;
  for (message.remove_prefix(1); !message.empty();) {
    Heading heading{};
    take(&heading, sizeof heading);
    std::string name(heading.name_size, '\0');
    take(name.data(), name.size());
    const Tensor tensor = heading.form.empty();
    take(tensor.bytes(), heading.form.bytes());
    tensors[name] = heading.on_host ? tensor : tensor.to(accelerator);
  }
  return tensors;
}

// A letter for its kind, and then its message.
std::string describe(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Diverged& error) {
    return fmt::format("D{}", error.what());
  } catch (const InputError& error) {
    return fmt::format("I{}", error.what());
  } catch (const std::bad_alloc&) {
    return "Eout of memory";
  } catch (const std::exception& error) {
    return fmt::format("E{}", error.what());
  } catch (...) {
    return "Eit was stopped";
  }
}

std::exception_ptr failure_like(const std::string& description, int rank) {
  if (description.front() == 'D') return std::make_exception_ptr(Diverged(description.substr(1)));
  const std::string cause = fmt::format("rank {}: {}", rank, description.substr(1));
  return description.front() == 'I' ? std::make_exception_ptr(InputError(cause))
                                    : std::make_exception_ptr(std::runtime_error(cause));
}

}  // namespace

Ranks::Ranks(Communicator& communicator, Device device)
    : communicator_(&communicator),
      device_(device),
      rank_(communicator.rank()),
      size_(communicator.size()) {}

Ranks& Ranks::alone() {
  static Ranks one;
  return one;
}

Ranks*& Ranks::current() {
  thread_local Ranks* ranks = &alone();
  return ranks;
}

void Ranks::announce(Index order) {
  if (size_ > 1 && leads()) communicator_->least(order);
}

Index Ranks::await_order() { return communicator_->least(nothing); }

void Ranks::together(const std::function<void()>& work) {
  const Scoped scope(current(), this);
  if (size_ == 1) return work();
  failure_ = nullptr;
  try {
    work();
    least();
  } catch (...) {
    if (failure_) throw;
    // This answers whichever call the others have come to.
    const Index first = communicator_->least(failed + rank_) - failed;
    fail_as(static_cast<int>(first), std::current_exception());
  }
}

void Ranks::fail_as(int first, const std::exception_ptr& own) {
  std::string description = first == rank_ ? describe(own) : "";
  communicator_->broadcast(description, first);
  failure_ = first == rank_ ? own : failure_like(description, first);
  std::rethrow_exception(failure_);
}

Index Ranks::least(Index value) {
  if (size_ == 1) return value;
  if (failure_) std::rethrow_exception(failure_);
  value = communicator_->least(value);
  if (value < failed + size_) fail_as(static_cast<int>(value - failed), nullptr);
  return value;
}

void Ranks::sum(std::span<Index> values) {
  if (size_ == 1) return;
  least();
  communicator_->sum(values);
}

std::vector<Index> Ranks::list(Index value) {
  std::vector<Index> values(size_);
  values[rank_] = value;
  sum(values);
  return values;
}

void Ranks::merge(std::span<float> values) {
  if (size_ == 1 || values.empty()) return;
  // A sum of bits that never meet keeps them all, even a NaN's.
  std::vector<Index> bits(values.size() / 2 + values.size() % 2);
  std::memcpy(bits.data(), values.data(), values.size_bytes());
  sum(bits);
  std::memcpy(values.data(), bits.data(), values.size_bytes());
}

std::string Ranks::broadcast(std::string text, int from) {
  if (size_ == 1) return text;
  least();
  communicator_->broadcast(text, from);
  return text;
}

NamedTensors Ranks::broadcast(NamedTensors tensors, int from) {
  if (size_ == 1) return tensors;
  const std::string message = broadcast(from == rank_ ? pack(tensors) : "", from);
  if (from != rank_) return unpack(message, device_);
  return tensors;
}

// All ranks go through one list in one order, so no two can wait for each other.
void Ranks::move(std::span<const Move> moves, const std::function<NamedTensors(Index)>& send,
                 const std::function<void(Index, NamedTensors)>& receive) {
  if (moves.empty()) return;
  least();
  const Scoped apart(current(), &alone());
  // A rank that fails sees the list out, with empty messages.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& step) {
    try {
      if (!failure) step();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  for (Index i = 0; i < std::ssize(moves); ++i) {
    const Move move = moves[i];
    std::string message;
    if (move.from == rank_ && move.to == rank_) {
      attempt([&] { receive(i, send(i)); });
    } else if (move.from == rank_) {
      attempt([&] { message = pack(send(i)); });
      communicator_->send(message, move.to);
    } else if (move.to == rank_) {
      message = communicator_->receive(move.from);
      if (!message.empty()) attempt([&] { receive(i, unpack(message, device_)); });
    }
  }
  if (failure) std::rethrow_exception(failure);
  least();
}

}  // namespace fedengine::federated
