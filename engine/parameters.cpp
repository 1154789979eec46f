#include <fmt/format.h>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/engine/parameters.hpp>

namespace fedengine {

Parameters::Parameters(const NamedParameters& named) {
  for (const bool statistic : {false, true}) {
    for (const auto& [name, parameter] : named) {
      const bool tied = std::ranges::count(list_, parameter.state_, &Parameter::state_) > 0;
      if (tied || !parameter.tensor().defined() || parameter.state_->statistic != statistic)
        continue;
      layout_.add(name, parameter, statistic);
      list_.push_back(parameter);
    }
  }
  if (list_.empty()) throw InputError("the model has no parameters");
  frozen_.resize(list_.size());
  values_ = Tensor::zeros({1, layout_.size()}, list_.front().tensor().device());
  reclaim();
}

void Parameters::move_to(Device device, Index capacity) {
  const Tensor first = values_.narrow(0, 0, 1);
  values_ = Tensor::empty({capacity, layout_.size()}, device);
  values_.copy_from(first);
  gradients_ = {};
  clients_ = capacity;
  bind();
}

void Parameters::set_clients(Index clients) {
  if (clients < 1 || clients > capacity()) {
    throw InputError(
        fmt::format("a cohort with room for {} cannot have {} clients", capacity(), clients));
  }
  if (std::exchange(clients_, clients) != clients) bind();
}

void Parameters::freeze(const std::vector<std::string>& names) {
  std::vector<bool> frozen(list_.size());
  for (const std::string& name : names) frozen[&layout_.slot(name) - layout_.slots().data()] = true;
  frozen_ = frozen;
  bind();
}

const Tensor& Parameters::gradients() {
  if (!gradients_.defined()) {
    gradients_ = Tensor::zeros(values_.shape(), device());
    bind();
  }
  return gradients_;
}

bool Parameters::owns_all() const {
  return std::ranges::all_of(list_, [this](const Parameter& p) { return p.state_->owner == this; });
}

void Parameters::reclaim() {
  for (std::size_t i = 0; i < list_.size(); ++i) {
    Layout::view(values_, layout_.slots()[i]).copy_from(list_[i]);
  }
  bind();
}

void Parameters::bind() {
  const auto view = [this](const Tensor& flat, const Slot& slot) {
    const Tensor all = Layout::view(flat, slot);
    return clients_ == 1 ? all.select(0, 0) : all.narrow(0, 0, clients_);
  };
  for (std::size_t i = 0; i < list_.size(); ++i) {
    const Slot& slot = layout_.slots()[i];
    Parameter::State& state = *list_[i].state_;
    state.owner = this;
    state.tensor = view(values_, slot);
    if (frozen_[i] || slot.statistic) continue;
    state.tensor = state.tensor.with_grad();
    if (gradients_.defined()) state.tensor.node()->buffer = view(gradients_, slot);
  }
}

}  // namespace fedengine
