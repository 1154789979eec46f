#include <fmt/format.h>

#include <fedengine/engine/error.hpp>
#include <fedengine/nn/module.hpp>

namespace fedengine::nn {

NamedParameters Module::named_parameters() const {
  NamedParameters named = own_;
  for (const auto& [prefix, part] : parts_) {
    for (const auto& [name, parameter] : part->named_parameters()) {
      named.emplace_back(prefix.empty() ? name : fmt::format("{}.{}", prefix, name), parameter);
    }
  }
  return named;
}

Parameters& Module::parameters() {
  if (parameters_ == nullptr) parameters_ = std::make_unique<Parameters>(named_parameters());
  if (!parameters_->owns_all()) parameters_->reclaim();
  return *parameters_;
}

void Module::train(bool training) {
  training_ = training;
  for (const auto& [name, part] : parts_) part->train(training);
}

Parameter Module::add_parameter(std::string name, const Tensor& initial) {
  check_still_open(name);
  return own_.emplace_back(std::move(name), Parameter(initial)).second;
}

Parameter Module::add_statistic(std::string name, const Tensor& initial) {
  check_still_open(name);
  return own_.emplace_back(std::move(name), Parameter::statistic(initial)).second;
}

void Module::adopt(std::string name, std::unique_ptr<Module> part) {
  check_still_open(name);
  part->train(training_);
  parts_.emplace_back(std::move(name), std::move(part));
}

void Module::check_still_open(const std::string& name) const {
  if (parameters_ != nullptr) {
    throw InputError(
        fmt::format("cannot add '{}' to a module after calling its parameters()", name));
  }
}

Step*& current_step() {
  thread_local Step* step = nullptr;
  return step;
}

std::pair<Tensor, std::uint64_t> next_draw(Device device) {
  if (Step* step = current_step()) return {step->keys, step->draws++};
  return {Tensor::from(std::vector{default_random().bits64()}, {1}, device), 0};
}

}  // namespace fedengine::nn
