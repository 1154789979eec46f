find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(Threads REQUIRED)

fedengine_library(report report/*.cpp)
target_link_libraries(fedengine_report PUBLIC fedengine::federated PRIVATE fmt::fmt)

fedengine_library(cli cli/*.cpp)
target_link_libraries(fedengine_cli
                      PUBLIC fedengine::report fedengine::api
                      PRIVATE fedengine_conformance fmt::fmt CLI11::CLI11 Threads::Threads
                              nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_compile_definitions(fedengine_cli PRIVATE FEDENGINE_VERSION="${PROJECT_VERSION}")

# None of the arithmetic is here, and the parsers' templates are slow to optimise.
target_compile_options(fedengine_report PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(fedengine_cli PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(fedengine main.cpp)
fedengine_configure(fedengine)
target_link_libraries(fedengine PRIVATE fedengine::cli)
set_target_properties(fedengine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(mpi)

# The experiments of `fedengine reproduce`, and the split that they name, are built in.
file(GLOB built_in CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/experiments/*.toml ${PROJECT_SOURCE_DIR}/examples/splits/*)
set(entries "")
foreach(name IN LISTS built_in)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name})
  file(READ ${PROJECT_SOURCE_DIR}/${name} bytes HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  string(APPEND entries "{\"${name}\", \"${bytes}\"sv},\n")
endforeach()
file(CONFIGURE OUTPUT generated/built_in_files.inc CONTENT "@entries@" @ONLY)
set_source_files_properties(cli/study.cpp PROPERTIES
                            INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)
