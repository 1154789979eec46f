#pragma once

#include <string>
#include <vector>

#include <fedengine/federated/experiment.hpp>
#include <fedengine/tools/cli/options.hpp>

// The command as one of several ranks. Rank 0 carries it out as a single process would, so it alone
// prints and writes. The others only make the experiments that it asks for, and follow those.
namespace fedengine::cli {

/// The whole program, however it was started. Returns the exit code.
int run_program(std::vector<std::string> arguments);

/// How many ranks this process leads, itself included. If that is 1, the next two do nothing.
int rank_count();

/// Has the other ranks read the config's data, if their machines have it, while this one does.
void read_ahead_on_ranks(const Config& config);

/// Has them make the same experiment from `config`, or from a `workload` of bench's, and follow it
/// for as long as it lives. Throws what any of them does. Returns lines for the user.
std::vector<std::string> share_with_ranks(federated::Experiment& experiment, const Config& config,
                                          const std::string& workload);

}  // namespace fedengine::cli
