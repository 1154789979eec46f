#include <fedengine/tools/cli/cluster.hpp>

int main(int argc, char** argv) { return fedengine::cli::run_program({argv + 1, argv + argc}); }
