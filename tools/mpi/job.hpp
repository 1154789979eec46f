#pragma once

#include <fedengine/federated/communicator.hpp>

// MPI is in a module that the command loads only when a launcher has started several of it, so that
// a single process needs no MPI library, and pays for none.
namespace fedengine::cli {

/// All the processes that were started together. Each must destroy its own before it exits.
class MpiJob : public federated::Communicator {
 public:
  /// The first rank on this one's machine.
  virtual int node() const = 0;
  /// Ends them all, from any thread.
  virtual void abort(int exit_code) = 0;
};

}  // namespace fedengine::cli

/// The module's one export. The caller owns the result. Once `interrupted` is true on any rank,
/// rank 0 gets a SIGTERM when they next meet, unless it is true there too.
extern "C" __attribute__((visibility("default"))) fedengine::cli::MpiJob* fedengine_start_mpi(
    bool (*interrupted)());
