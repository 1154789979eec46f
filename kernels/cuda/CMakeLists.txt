if(NOT FEDENGINE_CUDA)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/CudaToolkit.cmake)

if(NOT FEDENGINE_CUDA_LACKS)
  # Beside the toolkit that was found, which need not be on the PATH.
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
  endif()
  set(trial ${CMAKE_CURRENT_BINARY_DIR}/trial)
  if(CMAKE_CUDA_HOST_COMPILER)
    set(host_compiler -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  file(WRITE ${trial}.cu "#include <bit>\n")
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} ${host_compiler} -std=c++20 -c ${trial}.cu
                          -o ${trial}.o
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(FEDENGINE_CUDA_LACKS "nvcc refuses the C++ compiler (set CMAKE_CUDA_HOST_COMPILER)")
  endif()
endif()

if(FEDENGINE_CUDA_LACKS)
  if(NOT FEDENGINE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "FEDENGINE_CUDA is ${FEDENGINE_CUDA}, but ${FEDENGINE_CUDA_LACKS}")
  endif()
  message(STATUS "Building without the CUDA back end: ${FEDENGINE_CUDA_LACKS}")
  return()
endif()

# Code for 80 also runs on 86 and 89. Cards after 90 compile its PTX when they first load it.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} CACHE STRING "CUDA architectures")
  endif()
endif()
enable_language(CUDA)
# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(fedengine_cuda MODULE ${sources})
fedengine_configure(fedengine_cuda)
set_target_properties(fedengine_cuda PROPERTIES
  CUDA_STANDARD 20
  CUDA_RUNTIME_LIBRARY Static
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set(flags --extended-lambda --expt-relaxed-constexpr)
if(FEDENGINE_WERROR)
  list(APPEND flags --Werror=all-warnings)
endif()
target_compile_options(fedengine_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
# The hot kernels must keep everything in registers.
set_source_files_properties(conv_direct.cu conv_direct_weights.cu conv_implicit.cu embedding.cu
                            linear.cu linear_small_batch.cu norm.cu norm_small.cu pool.cu
                            recurrent.cu
                            PROPERTIES COMPILE_OPTIONS -Xptxas=--warn-on-local-memory-usage,--warn-on-spills)
# A rounded division has a branch, which would make a cell's five activations wait for each other.
set_property(SOURCE recurrent.cu APPEND PROPERTY COMPILE_OPTIONS --prec-div=false)
target_link_options(fedengine_cuda PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
target_link_libraries(fedengine_cuda PRIVATE CUDA::cublas fedengine_cudnn)
