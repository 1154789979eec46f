#include <fedengine/tools/cli/command_line.hpp>
#include <fedengine/tools/cli/interrupt.hpp>

int main(int argc, char** argv) {
  fedengine::cli::watch_for_interrupts();
  return fedengine::cli::run_command_line({argv + 1, argv + argc});
}
