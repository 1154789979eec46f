#include <fedengine/engine/map.hpp>
#include <fedengine/engine/ops/rows.hpp>
#include <fedengine/federated/cohort.hpp>
#include <fedengine/federated/device_rules.hpp>
#include <fedengine/federated/round.hpp>
#include <fedengine/kernels/arithmetic.hpp>

namespace fedengine::federated {
namespace {

std::vector<Tensor> rows_of(const Tensor& matrix) {
  std::vector<Tensor> rows(matrix.size(0));
  for (Index row = 0; row < matrix.size(0); ++row) rows[row] = matrix.select(0, row);
  return rows;
}

}  // namespace

Cohort::Cohort(Round& round, Trainer& trainer, Index first, Index size)
    : round_(round),
      trainer_(trainer),
      first_(first),
      clients_(round.participants().subspan(first, size)) {}

Tensor Cohort::per_client(const std::function<double(Index)>& value) const {
  std::vector<float> values;
  for (const Index client : clients_) values.push_back(static_cast<float>(value(client)));
  return Tensor::from(values, {size()}, round_.device());
}

void Cohort::receive(const Tensor& weights) {
  this->weights().copy_from(weights);
  round_.count_download(size() * layout().numel());
}

void Cohort::train(const LocalTraining& training) {
  const std::vector<Lane> own = lanes(round_.random("training").fork(training.stage));
  const Tensor losses =
      trainer_.train(own, round_.federation_.batch_size(), round_.settings().shuffle, training);
  map(kernels::Add{}, ledger(0), ledger(0), losses);

  Index samples = 0;
  for (const Lane& lane : own) samples += std::ssize(lane.samples);
  round_.count_samples(samples * training.epochs);
}

Tensor Cohort::features() {
  // Every client's batch is padded to this size, so it is no larger than the first client needs.
  const Index largest = round_.task().partition.size_of(clients_.front());
  // The streams are train()'s, so that augmented images are the very same.
  const LocalTraining training = round_.training();
  return trainer_.features(lanes(round_.random("training").fork(training.stage)),
                           std::min(scoring_batch(round_.device(), size()), largest), training);
}

void Cohort::send(const Tensor& values, Mean& mean, Weighting weighting) {
  const Tensor shares = per_client([&](Index client) {
    if (weighting == Weighting::uniform)
      return 1 / static_cast<double>(round_.participants().size());
    return static_cast<double>(round_.task().partition.size_of(client)) /
           static_cast<double>(round_.participants_samples_);
  });
  mean.add(values, shares, ledger(1));
  round_.count_upload(size() * layout().numel());
}

Tensor Cohort::recall(const std::string& name) const {
  std::vector<Tensor> kept;
  kept.reserve(clients_.size());
  for (const Index client : clients_) kept.push_back(round_.client_state().find(client, name));
  Tensor rows = Tensor::empty(weights().shape(), round_.device());
  copy_rows(kept, rows_of(rows));
  return rows;
}

void Cohort::remember(const std::string& name, const Tensor& values) {
  const Shape shape = values.shape().without(0);
  std::vector<Tensor> kept;
  for (const Index client : clients_) {
    Tensor& own = kept.emplace_back(round_.client_state().find(client, name));
    if (own.defined() && own.shape() == shape) continue;
    own = Tensor::empty(shape, values.device());
    round_.client_state().put(client, name, own);
  }
  copy_rows(rows_of(values.contiguous()), kept);
}

std::vector<Lane> Cohort::lanes(Random random) const {
  std::vector<Lane> lanes;
  for (const Index client : clients_) {
    lanes.push_back({round_.task().partition.samples_of(client), random.fork(client)});
  }
  return lanes;
}

Tensor Cohort::ledger(Index row) const {
  return round_.ledger_.select(0, row).narrow(0, first_, size());
}

}  // namespace fedengine::federated
