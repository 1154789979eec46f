# Builds against an installed fedengine:
#   cmake -S examples -B examples/build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples/build
cmake_minimum_required(VERSION 3.22)
project(fedengine_examples LANGUAGES C CXX)

find_package(fedengine 0.1 REQUIRED)

foreach(name central experiment algorithm extensions)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE fedengine::fedengine)
endforeach()

add_executable(client client.c)
target_link_libraries(client PRIVATE fedengine::c)
