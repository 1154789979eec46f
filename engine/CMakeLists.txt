find_package(nlohmann_json REQUIRED)

fedengine_library(engine *.cpp ops/*.cpp)
target_link_libraries(fedengine_engine
                      PUBLIC fedengine::kernels
                      PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
