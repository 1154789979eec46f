fedengine_test(tools fedengine_cli)
target_sources(tools_tests PRIVATE sandbox.cpp)
target_compile_definitions(tools_tests PRIVATE FEDENGINE_PROGRAM="$<TARGET_FILE:fedengine>"
                                               FEDENGINE_SOURCE="${PROJECT_SOURCE_DIR}")

add_executable(central_example ${PROJECT_SOURCE_DIR}/examples/central.cpp)
fedengine_configure(central_example)
target_link_libraries(central_example PRIVATE fedengine::fedengine)
target_compile_definitions(tools_tests PRIVATE FEDENGINE_EXAMPLE="$<TARGET_FILE:central_example>")
add_dependencies(tools_tests fedengine central_example)

find_program(PYTHON3_PROGRAM python3)
if(PYTHON3_PROGRAM)
  add_test(NAME gpu-check COMMAND tools_tests [gpu-check])
endif()
