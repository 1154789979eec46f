#include <fmt/format.h>

#include <algorithm>

#include <fedengine/engine/autograd.hpp>
#include <fedengine/engine/error.hpp>
#include <fedengine/federated/nbn_training.hpp>
#include <fedengine/nn/chain.hpp>
#include <fedengine/nn/tanh_network.hpp>
#include <fedengine/optim/nbn.hpp>

namespace fedengine::federated {
namespace {

bool is_chain(const nn::Network& network) {
  return dynamic_cast<const nn::Chain*>(&network) != nullptr;
}

// In both kinds of network, each weight [units, fan-in] is followed by its bias, and reads the
// latest signals.
optim::Topology topology_of(nn::Network& network, const datasets::Dataset& data) {
  const Layout& layout = network.parameters().layout();
  const std::vector<Slot>& slots = layout.slots();
  if ((!is_chain(network) && dynamic_cast<const nn::TanhNetwork*>(&network) == nullptr) ||
      slots.front().shape.without(0) != Shape{data.sample_shape.numel()}) {
    throw InputError("nbn trains only dense layers: softmax, mlp, tanh-mlp, bmlp and cascade");
  }
  optim::check_nbn_size(static_cast<double>(layout.numel()));

  const auto hidden = is_chain(network) ? optim::Activation::relu : optim::Activation::tanh;
  optim::Topology topology{data.sample_shape.numel()};
  for (std::size_t i = 0; i < slots.size(); i += 2) {
    topology.add_layer(slots[i].shape[0], slots[i].shape[1],
                       i + 2 < slots.size() ? hidden : optim::Activation::linear);
  }
  return topology;
}

// Where each of NBN's weights lies in a row of the layout.
std::vector<Index> places_in(const Layout& layout) {
  std::vector<Index> places;
  for (auto slot = layout.slots().begin(); slot != layout.slots().end(); slot += 2) {
    const Slot& weight = slot[0];
    const Slot& bias = slot[1];
    for (Index unit = 0; unit < weight.shape[0]; ++unit) {
      for (Index i = 0; i < weight.shape[1]; ++i) {
        places.push_back(weight.offset + unit * weight.strides[0] + i * weight.strides[1]);
      }
      places.push_back(bias.offset + unit);
    }
  }
  return places;
}

std::vector<double> to_doubles(const Layout& layout, const Tensor& row) {
  const std::vector<float> values = row.to_vector();
  std::vector<double> weights;
  for (const Index place : places_in(layout)) weights.push_back(values[place]);
  return weights;
}

Tensor to_row(const Layout& layout, const std::vector<double>& weights) {
  std::vector<float> values(layout.size());
  for (Index i = 0; const Index place : places_in(layout)) {
    values[place] = static_cast<float>(weights[i++]);
  }
  return Tensor::from(values, {1, layout.size()});
}

optim::Patterns patterns_of(const Task& task) {
  const auto read = [&task](Index first, Index rows, std::span<double> inputs,
                            std::span<double> targets) {
    const datasets::Dataset& data = task.data;
    const auto samples = std::span(task.partition.samples).subspan(first, rows);
    const Tensor chosen = Tensor::from(std::vector(samples.begin(), samples.end()), {rows});
    std::copy_n(data.gather(chosen).contiguous().data(), inputs.size(), inputs.begin());
    std::ranges::fill(targets, -1);
    for (Index row = 0; row < rows; ++row) {
      targets[row * data.classes + data.labels.data<std::int32_t>()[samples[row]]] = 1;
    }
  };
  return {std::ssize(task.partition.samples), read};
}

// A Chain's tensors do not show which layers lack a ReLU, so each hidden one in turn is given -1 to
// pass on, and the layers after it the mean of what they read, plus 2.
void check_relus(nn::Network& chain, const datasets::Dataset& data) {
  const NoGrad no_grad;
  chain.eval();
  const std::vector<Slot>& slots = chain.parameters().layout().slots();
  const NamedTensors tensors = chain.parameters().state();
  for (std::size_t bias = 1; bias + 2 < slots.size(); bias += 2) {
    for (const auto& [name, tensor] : tensors) {
      tensor.fill(tensor.rank() == 2 ? 1 / static_cast<float>(tensor.size(1)) : 0);
    }
    tensors.at(slots[bias].name).fill(-1);
    tensors.at(slots[bias + 2].name).fill(2);
    const Tensor logits = chain.forward(Tensor::zeros(Shape{1} + data.sample_shape));
    if (logits.to_vector().front() < 1.5F) throw InputError("nbn cannot train a projection head");
  }
}

// Tensors have no doubles, so the server keeps their bits.
constexpr const char* weights_name = "nbn.weights";
constexpr const char* mu_name = "nbn.mu";

Tensor bits_of(std::span<const double> values) {
  Tensor bits = Tensor::empty({std::ssize(values)}, {}, DType::int64);
  bits.upload(std::as_bytes(values));
  return bits;
}

std::vector<double> from_bits(const Tensor& bits) {
  std::vector<double> values(bits.numel());
  bits.download(std::as_writable_bytes(std::span(values)));
  return values;
}

class NbnTraining final : public Algorithm {
 public:
  void run(Round& round, Model& model) const override {
    // A pass that moves nothing gives the round its training loss and its count of samples.
    round.for_each_cohort(model.widths, [&](Cohort& alone) {
      alone.weights().copy_from(model.weights);
      alone.train({.lr = 0});
    });

    NamedTensors& kept = round.server_state();
    optim::NbnState state =
        kept.contains(mu_name)
            ? optim::NbnState{from_bits(kept.at(weights_name)), from_bits(kept.at(mu_name)).front()}
            : optim::NbnState{to_doubles(model.layout, model.weights)};
    if (state.stopped()) return;

    const Task& task = round.task();
    optim::Nbn(topology_of(*build(task.architecture, model.widths), task.data), patterns_of(task))
        .step(state);
    kept[weights_name] = bits_of(state.weights);
    kept[mu_name] = bits_of({&state.mu, 1});
    model.weights = to_row(model.layout, state.weights).to(round.device());
  }

  std::vector<std::string> notices(const Settings& /*settings*/,
                                   const Task& /*task*/) const override {
    return {
        "nbn takes one step an epoch, on the CPU and the whole training set, so it ignores lr, the "
        "schedule, batch-size, no-shuffle, augment, weight-decay and clip",
        "nbn minimises squared error against targets of +1 and -1, but the losses shown are "
        "cross-entropies"};
  }

  bool communicates() const override { return false; }

  void check(const Task& task) const override try {
    const auto network = build(task.architecture, task.architecture.widths);
    topology_of(*network, task.data);
    if (is_chain(*network)) check_relus(*network, task.data);
  } catch (const InputError& error) {
    throw InputError(fmt::format("model '{}': {}", task.architecture.name, error.what()));
  }
};

}  // namespace

std::unique_ptr<Algorithm> nbn_training() { return std::make_unique<NbnTraining>(); }

}  // namespace fedengine::federated
