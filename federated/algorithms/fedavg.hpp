#pragma once

#include <fedengine/federated/algorithm.hpp>

namespace fedengine::federated {

/// A round of FedAvg, which many algorithms are built on: the aggregate of the participants' models
/// after each has had this training from `global`.
Tensor federated_average(Round& round, const Model& global, const LocalTraining& training);

}  // namespace fedengine::federated
