#pragma once

#include <vector>

#include <fedengine/federated/ranks.hpp>

// What mpirun or srun has given this process, and its share of the machine.
namespace fedengine::cli {

struct Launch {
  int ranks = 1;
  int local_rank = 0;  ///< Among those on this machine.
};

/// Reads that from the environment, so it needs no MPI. It also leaves this process one of the
/// machine's GPUs, and undoes a binding to cores that nobody asked for. Call it before any other
/// thread exists.
Launch take_launch();

/// Binds this thread, and those that it starts, to cores that no other rank on its `node` has.
/// Kernels then take those for all that there are. The ranks call it together.
void take_own_cores(federated::Ranks& ranks, int node);

/// The share of rank `own`, where each rank may use these cores. Those that several may use are
/// split evenly between them, in runs. With too few to go round, some ranks share one.
std::vector<int> share_of_cores(const std::vector<std::vector<int>>& allowed, int own);

}  // namespace fedengine::cli
