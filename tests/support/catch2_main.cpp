// Catch2 2 is a single header, whose main() has to be compiled somewhere.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
