#include <fedengine/engine/autograd.hpp>
#include <fedengine/federated/device_rules.hpp>

namespace fedengine::federated {
namespace {

// An estimate from above of what one client of a cohort occupies.
double bytes_per_client(const Federation& federation, nn::Network& model) {
  const Task& task = federation.task();
  // Weights, gradient, two moments, centre or correction, and an algorithm's state and temporaries.
  constexpr double copies_of_weights = 12;
  const auto weights = static_cast<double>(model.parameters().layout().size() * sizeof(float));

  const auto pool = std::make_shared<MemoryPool>(Device::cpu());
  const Scoped measured(MemoryPool::current(Device::cpu()), pool);
  const Scoped recording(grad_enabled(), true);
  // With its loss, which may need far more than the head does: logits for every step of a text.
  const Tensor zero = Tensor::zeros({1}, {}, DType::int32);
  const nn::Assessment sample = model.assess(task.data.gather(zero), zero, {});
  // What the tape holds, its gradients, workspaces, and blocks cached for narrower cohorts.
  constexpr double copies_of_tape = 24;
  const auto tape = static_cast<double>(pool->bytes_in_use() * federation.batch_size());

  // MOON keeps two rows of features for each sample, the trainer copies them to buffers up to
  // twice the size, and the first wave has the largest clients.
  constexpr double copies_of_features = 2 * 3 * 4;
  const double samples = static_cast<double>(task.partition.samples.size()) /
                         static_cast<double>(task.partition.clients());
  const auto views =
      static_cast<double>(federation.settings().augment ? federation.settings().epochs : 1);
  const double table =
      views * samples * static_cast<double>(sample.features.numel() * sizeof(float));
  return copies_of_weights * weights + copies_of_tape * tape + copies_of_features * table;
}

}  // namespace

Index state_budget(const Settings& settings, Device device) {
  constexpr double megabyte = 1e6;
  // The system's file cache takes up the rest where there is memory to spare.
  if (device.is_host()) return static_cast<Index>(settings.state_memory.value_or(250) * megabyte);
  // A cohort may have half of a card, and the data and the libraries need some.
  const double most = static_cast<double>(device.backend().total_memory()) / 4;
  return static_cast<Index>(std::min(most, settings.state_memory.value_or(most) * megabyte));
}

Index choose_cohort_width(const Federation& federation, nn::Network& model) {
  const Index clients = federation.clients_per_round();
  const Device device = federation.device();
  if (!model.is_static()) return 1;
  if (const Index asked = federation.settings().cohort_width; asked > 0) {
    return std::min(asked, clients);
  }
  if (device.is_host()) return 1;

  // The other half is for the data, the clients' stored state and the libraries.
  const double room = static_cast<double>(device.backend().total_memory()) / 2;
  const auto fit = static_cast<Index>(room / bytes_per_client(federation, model));
  const Index waves = kernels::ceil_div(clients, std::max<Index>(fit, 1));
  return kernels::ceil_div(clients, waves);
}

}  // namespace fedengine::federated
