find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

fedengine_library(api *.cpp)
target_link_libraries(fedengine_api
                      PUBLIC fedengine::federated
                      PRIVATE fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
                              tomlplusplus::tomlplusplus)
# None of the arithmetic is here, and the parsers' templates are slow to optimise.
target_compile_options(fedengine_api PRIVATE $<$<CONFIG:Release>:-O1>)
