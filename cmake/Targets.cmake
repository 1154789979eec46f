# What all of the project's targets have in common.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # A conda environment's compiler goes with that environment's libraries, and not the system's.
  string(FIND ${CMAKE_CXX_COMPILER} "$ENV{CONDA_PREFIX}/" place)
  if(DEFINED ENV{CONDA_PREFIX} AND place EQUAL 0)
    list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  endif()
  if(FEDENGINE_TESTS)
    enable_testing()
  endif()
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
# What is installed still finds the libraries of a conda environment or a CUDA toolkit.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Headers sit beside their sources, and links give them the prefix <fedengine/...>.
set(FEDENGINE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FEDENGINE_INCLUDE_DIR}/fedengine)
foreach(folder kernels engine nn optim datasets federated tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${FEDENGINE_INCLUDE_DIR}/fedengine/${folder}
       SYMBOLIC)
endforeach()

# The language, include path and warnings of one of our targets.
function(fedengine_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${FEDENGINE_INCLUDE_DIR}>)
  set(flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-math-errno
            -fno-semantic-interposition)
  if(FEDENGINE_WERROR)
    list(APPEND flags -Werror)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# A static library fedengine_NAME of every file that matches the patterns, so that adding an
# algorithm or a layer needs no edit here.
function(fedengine_library name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(fedengine_${name} STATIC ${sources})
  add_library(fedengine::${name} ALIAS fedengine_${name})
  set_target_properties(fedengine_${name} PROPERTIES EXPORT_NAME ${name})
  fedengine_configure(fedengine_${name})
endfunction()

# Gives an installed binary one run path, of these folders, in the build tree too. To make room for
# another, CMake would add an empty entry, and libraries would be loaded from the current folder.
function(fedengine_run_path target)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${ARGN})
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endfunction()
