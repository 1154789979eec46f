find_package(nlohmann_json REQUIRED)

fedengine_library(engine *.cpp ops/*.cpp)
target_link_libraries(fedengine_engine
                      PUBLIC fedengine::kernels
                      PRIVATE fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
                              ${CMAKE_DL_LIBS})

# CMake puts this folder on the run path of every program in the build tree that links the engine.
if(TARGET fedengine_cuda)
  target_link_directories(fedengine_engine INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>)
  add_dependencies(fedengine_engine fedengine_cuda)
endif()
