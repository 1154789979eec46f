cmake_minimum_required(VERSION 3.22)
project(fedengine VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A deep learning engine and federated learning simulator")

set(FEDENGINE_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set_property(CACHE FEDENGINE_CUDA PROPERTY STRINGS AUTO ON OFF)
option(FEDENGINE_TESTS "Build the tests" OFF)
option(FEDENGINE_WERROR "Treat warnings as errors" OFF)

include(cmake/Targets.cmake)

find_package(fmt REQUIRED)

# Bottom up: each folder includes only those before it.
foreach(folder kernels engine nn optim datasets federated tests tools)
  add_subdirectory(${folder})
endforeach()
