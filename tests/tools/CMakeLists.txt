fedengine_test(tools fedengine_cli)
target_sources(tools_tests PRIVATE sandbox.cpp)
target_compile_definitions(tools_tests PRIVATE FEDENGINE_PROGRAM="$<TARGET_FILE:fedengine>"
                                               FEDENGINE_SOURCE="${PROJECT_SOURCE_DIR}")
add_dependencies(tools_tests fedengine)

find_program(PYTHON3_PROGRAM python3)
if(PYTHON3_PROGRAM)
  add_test(NAME gpu-check COMMAND tools_tests [gpu-check])
endif()
