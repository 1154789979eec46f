# Looks for what the CUDA back end needs. FEDENGINE_CUDA_LACKS then names the first thing that is
# missing or too old. If it is empty, CUDA::cublas, CUDA::cudart_static and fedengine_cudnn exist.

function(fedengine_find_cuda)
  find_package(CUDAToolkit QUIET)
  if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
    set(FEDENGINE_CUDA_LACKS "the CUDA toolkit was not found" PARENT_SCOPE)
    return()
  endif()
  if(CUDAToolkit_VERSION VERSION_LESS 12)
    set(FEDENGINE_CUDA_LACKS "CUDA ${CUDAToolkit_VERSION} is older than 12" PARENT_SCOPE)
    return()
  endif()

  find_path(CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(NOT TARGET CUDA::cublas OR NOT CUBLAS_INCLUDE_DIR)
    set(FEDENGINE_CUDA_LACKS "cuBLAS was not found" PARENT_SCOPE)
    return()
  endif()

  find_path(CUDNN_INCLUDE_DIR cudnn_version.h
            HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9
               HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
  if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    set(FEDENGINE_CUDA_LACKS "cuDNN was not found (set CUDNN_ROOT)" PARENT_SCOPE)
    return()
  endif()
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h major REGEX "define CUDNN_MAJOR")
  string(REGEX MATCH "[0-9]+" major "${major}")
  if(major LESS 8)
    set(FEDENGINE_CUDA_LACKS "cuDNN ${major} is older than 8" PARENT_SCOPE)
    return()
  endif()

  add_library(fedengine_cudnn UNKNOWN IMPORTED)
  set_target_properties(fedengine_cudnn PROPERTIES
    IMPORTED_LOCATION ${CUDNN_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES "${CUDNN_INCLUDE_DIR};${CUDAToolkit_INCLUDE_DIRS}")
  set(FEDENGINE_CUDA_LACKS "" PARENT_SCOPE)
endfunction()

fedengine_find_cuda()
