find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(Threads REQUIRED)

fedengine_library(report report/*.cpp)
target_link_libraries(fedengine_report PUBLIC fedengine::federated PRIVATE fmt::fmt)

fedengine_library(cli cli/*.cpp)
target_link_libraries(fedengine_cli
                      PUBLIC fedengine::report
                      PRIVATE fedengine_conformance fmt::fmt CLI11::CLI11 Threads::Threads
                              nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_compile_definitions(fedengine_cli PRIVATE FEDENGINE_VERSION="${PROJECT_VERSION}")

# None of the arithmetic is here, and the parsers' templates are slow to optimise.
target_compile_options(fedengine_report PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(fedengine_cli PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(fedengine main.cpp)
fedengine_configure(fedengine)
target_link_libraries(fedengine PRIVATE fedengine::cli)
# A copy of the program loads the CUDA module from beside itself.
set_target_properties(fedengine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                           BUILD_RPATH "$ORIGIN")
