enable_language(C)

set(flags -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
          $<$<BOOL:${FEDENGINE_WERROR}>:-Werror>)
find_package(Threads REQUIRED)
add_executable(c_tests c_test.c)
set_target_properties(c_tests PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_tests PRIVATE ${flags})
target_link_libraries(c_tests PRIVATE fedengine::c Threads::Threads m)
add_test(NAME c COMMAND c_tests)

add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR})
set(environment CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} "CMAKE_GENERATOR=${CMAKE_GENERATOR}")
set_tests_properties(package PROPERTIES ENVIRONMENT "${environment}")

# `check` builds these against the installed package. They are here for the linter to see.
file(GLOB outside CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c
     ${PROJECT_SOURCE_DIR}/examples/*.cpp parts/*.cpp)
add_library(linted_examples OBJECT EXCLUDE_FROM_ALL ${outside})
fedengine_configure(linted_examples)
