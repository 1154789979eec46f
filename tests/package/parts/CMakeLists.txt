# A project that uses only engine, nn and optim: installed, or from the checkout at SOURCE.
cmake_minimum_required(VERSION 3.22)
project(parts LANGUAGES CXX)

if(SOURCE)
  add_subdirectory(${SOURCE} fedengine)
else()
  find_package(fedengine REQUIRED COMPONENTS engine nn optim)
endif()

add_executable(parts parts.cpp)
target_link_libraries(parts PRIVATE fedengine::nn fedengine::optim)
