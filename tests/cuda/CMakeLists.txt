if(NOT FEDENGINE_CUDA)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/CudaToolkit.cmake)
if(FEDENGINE_CUDA_LACKS)
  return()
endif()

find_package(Boost CONFIG REQUIRED COMPONENTS context)

# The back end's own sources as C++, on the imitation GPU in host/.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cpp host/*.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(fedengine_cuda_host STATIC ${kernels} ${sources})
fedengine_configure(fedengine_cuda_host)
target_include_directories(fedengine_cuda_host PUBLIC host/include)
set(sanitizers -fsanitize=address,alignment -fno-sanitize-recover=all)
target_compile_options(fedengine_cuda_host PUBLIC ${sanitizers} -Wno-unknown-pragmas
                       PRIVATE -O2 -g1)
target_link_options(fedengine_cuda_host PUBLIC ${sanitizers})
target_link_libraries(fedengine_cuda_host PUBLIC fedengine_cudnn PRIVATE Boost::context)
# These check the bounds of whole arrays themselves, which is many times faster.
set_source_files_properties(host/cublas.cpp host/cudnn.cpp host/cudnn_rnn.cpp host/tensor_core.cpp
                            PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O3")
# clang-tidy may come without the sanitizer's headers, so it is shown the compiler's.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=include
                OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
set_source_files_properties(host/memory.cpp host/threads.cpp PROPERTIES
                            COMPILE_OPTIONS -idirafter${compiler_headers})

fedengine_test(cuda fedengine_cuda_host fedengine::conformance fedengine::fedengine)
foreach(precision fp32 tf32)
  add_test(NAME cuda_op_cases_${precision} COMMAND cuda_tests [${precision}])
endforeach()

add_executable(planted_fault planted_fault.cpp)
fedengine_configure(planted_fault)
target_compile_options(planted_fault PRIVATE -O1)
target_link_libraries(planted_fault PRIVATE fedengine_cuda_host fmt::fmt)

function(planted_fault name symptom)
  add_test(NAME cuda_catches_${name} COMMAND planted_fault ${name})
  set_tests_properties(cuda_catches_${name} PROPERTIES
                       PASS_REGULAR_EXPRESSION "Sound without the fault.*${symptom}"
                       ENVIRONMENT ASAN_OPTIONS=symbolize=0)
endfunction()

planted_fault(missing_barrier_after_first "got -?nan")
planted_fault(missing_barrier_after_last "got -?nan")
planted_fault(divergent_barrier "a barrier that others never reach")
planted_fault(missing_wait "did not wait for the kernels before it")
planted_fault(shared_overrun "AddressSanitizer: use-after-poison")
planted_fault(swapped_leading_dimension "got 15, wanted 10")
planted_fault(overrun "AddressSanitizer: use-after-poison")
planted_fault(unwritten_memory "got -?nan")
planted_fault(misaligned_quad "misaligned address")
planted_fault(host_read "AddressSanitizer: SEGV")
planted_fault(wait_during_capture "previous error during capture")
# Only GCC can tell a kernel's arguments from their padding.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  planted_fault(host_pointer "given a host pointer")
endif()

add_subdirectory(rehearsal)

if(TARGET fedengine_cuda)
  add_subdirectory(gpu)

  set(flags -std=c++20 --extended-lambda --expt-relaxed-constexpr -I${FEDENGINE_INCLUDE_DIR})
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin=${CMAKE_CUDA_HOST_COMPILER})
  endif()
  set(folder ${PROJECT_SOURCE_DIR}/kernels/cuda)
  add_test(NAME cuda_compiled_code
           COMMAND ${CMAKE_COMMAND} -DNVCC=${CMAKE_CUDA_COMPILER} "-DFLAGS=${flags}"
                   "-DSOURCES=${folder}/conv_direct.cu;${folder}/linear.cu"
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check_compiled.cmake)
endif()
